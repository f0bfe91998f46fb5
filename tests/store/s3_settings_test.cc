// Nothing here sends a request.
#include "server/store/s3_settings.h"

#include <fstream>

#include "tests/store/store_fixture.h"

namespace binfleet {
namespace {

class S3SettingsTest : public StoreFixture {
 protected:
  static S3Settings Read(const std::string& location = "s3://b-1/p") {
    absl::StatusOr<S3Settings> settings = ReadS3Settings(location);
    EXPECT_OK(settings);
    return std::move(settings).value_or(S3Settings());
  }
};

TEST_F(S3SettingsTest, FindsTheBucket) {
  EXPECT_EQ(Read().bucket_url, "https://b-1.s3.us-east-1.amazonaws.com");
  SetVariable("AWS_DEFAULT_REGION", "cn-north-1");
  EXPECT_EQ(Read().bucket_url, "https://b-1.s3.cn-north-1.amazonaws.com.cn");
  SetVariable("AWS_REGION", "eu-west-1");
  EXPECT_EQ(Read("s3://a.b").bucket_url, "https://s3.eu-west-1.amazonaws.com/a.b");
  SetVariable("AWS_ENDPOINT_URL", "https://s3.example.org/gateway/");
  SetVariable("AWS_ENDPOINT_URL_S3", "");
  EXPECT_EQ(Read().bucket_url, "https://s3.example.org/gateway/b-1");
  SetVariable("AWS_ENDPOINT_URL_S3", "http://[::1]:9000");
  EXPECT_EQ(Read().bucket_url, "http://[::1]:9000/b-1");
  EXPECT_EQ(Read("s3://b/").prefix, "");
  EXPECT_EQ(Read("s3://b/p/q//").prefix, "p/q/");
}

TEST_F(S3SettingsTest, OnlyLoopbackGoesAroundTheProxy) {
  for (const std::string host : {"127.0.0.1:1", "127.9.9.9", "LocalHost:1", "[::1]"}) {
    SetVariable("AWS_ENDPOINT_URL", "http://" + host);
    EXPECT_FALSE(Read().http.use_proxy) << host;
  }
  for (const std::string host : {"127.example.org", "localhost.example.org", "192.0.2.1"}) {
    SetVariable("AWS_ENDPOINT_URL", "http://" + host);
    EXPECT_TRUE(Read().http.use_proxy) << host;
  }
}

TEST_F(S3SettingsTest, RefusesWhatIsWrongWithoutQuotingIt) {
  const auto refused = [](const std::string& words) {
    return testing::AllOf(IsInvalid(words), testing::Not(IsInvalid("hush")));
  };
  for (const char* location : {"s3://", "s3:///p", "s3://id:hush@b/p", "s3://id:hush/x@b/p",
                               "s3://b/p?secret=hush", "https://id:hush@host/b"}) {
    EXPECT_THAT(OpenStore(location), refused("s3://BUCKET/PREFIX")) << location;
  }
  for (const std::string& prefix :
       std::vector<std::string>{"/p", "p/../q", ".", "p\nq", std::string(801, 'p')}) {
    EXPECT_THAT(ReadS3Settings("s3://b/" + prefix), refused("prefix")) << prefix;
  }
  for (const char* url : {"http://id:hush@host", "http://id:1/hush@host", "http://host?hush",
                          "hush:9000", "ftp://hush", "http://", "http://host:hush"}) {
    SetVariable("AWS_ENDPOINT_URL", url);
    EXPECT_THAT(ReadS3Settings("s3://b"), refused("AWS_ENDPOINT_URL must be")) << url;
  }
  SetVariable("AWS_ENDPOINT_URL", "https://s3.example.org");
  SetVariable("AWS_CA_BUNDLE", folder_ + "/absent");
  EXPECT_THAT(ReadS3Settings("s3://b"), refused("AWS_CA_BUNDLE"));
  SetVariable("AWS_REGION", "example.org/");
  EXPECT_THAT(ReadS3Settings("s3://b"), refused("AWS_REGION"));
}

TEST_F(S3SettingsTest, TakesKeysFromTheEnvironmentOrElseFromAProfile) {
  const auto fails = [](const char* words) { return FailsWith(Code::kFailedPrecondition, words); };
  EXPECT_THAT(Read().keys.Read(), fails("no keys for S3"));
  std::filesystem::create_directory(folder_ + "/.aws");
  std::ofstream(folder_ + "/.aws/credentials")
      << "[default]\r\naws_access_key_id=a\r\nAWS_SECRET_ACCESS_KEY = b/+= # old\r\n"
         "# aws_session_token = no\n\n[ lab ] ; ours\naws_access_key_id = c\n"
         "aws_secret_access_key = d\naws_session_token = e==";
  EXPECT_THAT(Read().keys.Read(), Gives(S3Keys{"a", "b/+=", ""}));
  SetVariable("AWS_PROFILE", "lab");
  EXPECT_THAT(Read().keys.Read(), Gives(S3Keys{"c", "d", "e=="}));
  SetVariable("AWS_PROFILE", "absent");
  EXPECT_THAT(Read().keys.Read(), fails("the profile 'absent'"));
  SetVariable("AWS_ACCESS_KEY_ID", "f\n");
  EXPECT_THAT(Read().keys.Read(), fails("the environment lacks AWS_SECRET_ACCESS_KEY"));
  SetVariable("AWS_SECRET_ACCESS_KEY", "g");
  EXPECT_THAT(Read().keys.Read(), Gives(S3Keys{"f", "g", ""}));
  SetVariable("AWS_SESSION_TOKEN", "two\nlines");
  EXPECT_THAT(Read().keys.Read(), fails("stray character"));
}

}  // namespace
}  // namespace binfleet
