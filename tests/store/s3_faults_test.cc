// S3 that refuses, breaks or lies. faulty_proxy.py has the faults.
#include <atomic>
#include <fstream>
#include <thread>
#include <vector>

#include "absl/strings/str_join.h"
#include "server/store/http_client.h"
#include "server/store/s3_store.h"
#include "tests/store/store_fixture.h"

namespace binfleet {
namespace {

std::string ErrorXml(const std::string& code, const std::string& more = "") {
  return absl::StrCat("<Error><Code>", code, "</Code>", more, "</Error>");
}

class S3FaultTest : public StoreFixture {
 protected:
  void SetUp() override {
    ASSERT_NO_FATAL_FAILURE(UseServer("TEST_PROXY_URL"));
    ASSERT_NO_FATAL_FAILURE(Open(location_));
    Inject({});
    ASSERT_OK(Put("a", kBytes));
  }

  std::string AskProxy(const std::string& method, const std::string& path,
                       std::string_view body = "") {
    HttpResponse response;
    const std::string url = FromEnvironment("TEST_PROXY_URL") + path;
    EXPECT_OK(control_.Send({.method = method, .url = url, .body = {&body, 1}}, response));
    return response.body;
  }

  void Inject(const std::vector<std::string>& faults) {
    AskProxy("PUT", "/faults", absl::StrJoin(faults, "\n"));
  }

  // Each must be met by one more request, and be counted.
  template <typename Call>
  void Overcome(const std::vector<std::string>& faults, Call call) {
    for (const std::string& fault : faults) {
      SCOPED_TRACE(fault);
      const uint64_t before = errors_.count();
      Inject({fault});
      call();
      EXPECT_EQ(errors_.count(), before + 1);
      EXPECT_EQ(AskProxy("GET", "/requests"), "2");
    }
  }

  void OpenWithLimits(absl::Duration retry_for, absl::Duration stall_limit = absl::Minutes(2)) {
    ASSERT_OK_AND_ASSIGN(S3Settings settings, ReadS3Settings(location_));
    settings.retry_for = retry_for;
    settings.http.stall_limit = stall_limit;
    ASSERT_OK_AND_ASSIGN(store_, OpenS3Store(std::move(settings), &errors_));
  }

  void ExpectEveryCallToFail(Code code, const std::string& words) {
    EXPECT_THAT(Get("a"), FailsWith(code, words));
    EXPECT_THAT(store_->List(""), FailsWith(code, words));
    EXPECT_THAT(store_->Delete("a"), FailsWith(code, words));
    EXPECT_THAT(store_->DeleteAll(std::vector<std::string>{"a"}), FailsWith(code, words));
  }

  static constexpr char kBytes[] = "0123456789";
  HttpClient control_{{.use_proxy = false, .stall_limit = absl::Minutes(2)}};
};

TEST_F(S3FaultTest, KeepsItsConnectionAndIgnoresAProxyForLoopback) {
  SetVariable("http_proxy", FromEnvironment("TEST_S3_URL"));  // Our proxy would then count none.
  Inject({});
  EXPECT_OK(Put("b", kBytes));
  EXPECT_THAT(Get("c"), FailsWith(Code::kNotFound, ""));
  EXPECT_THAT(Get("b"), Gives(kBytes));
  EXPECT_OK(store_->Delete("b"));
  unsetenv("http_proxy");
  EXPECT_EQ(AskProxy("GET", "/requests"), "4");
  EXPECT_EQ(AskProxy("GET", "/connections"), "1");
}

TEST_F(S3FaultTest, ReadsAgain) {
  Overcome({"503 " + ErrorXml("SlowDown"), "500", "502 <html>", "429", "204", "416",
            "400 " + ErrorXml("RequestTimeout"), "cut", "shorten", "flip"},
           [&] { EXPECT_THAT(Get("a"), Gives(kBytes)); });
  Overcome({"cut", "shorten", "other_range", "206 345"}, [&] {
    EXPECT_THAT(Get("a", {3, 3}), Gives("345"));
  });
}

TEST_F(S3FaultTest, WritesAgain) {
  for (const std::string fault : {"503", "drop", "flip_upload"}) {
    Inject({fault});
    EXPECT_OK(store_->Put(fault, std::vector<std::string_view>{"01234", "56789"}));
    EXPECT_NE(AskProxy("GET", "/requests"), "1") << fault;
    EXPECT_THAT(Get(fault), Gives(kBytes)) << fault;
  }
}

TEST_F(S3FaultTest, BearsWithServersThatDiffer) {
  Inject({"ignore_range", "again"});
  EXPECT_THAT(Get("a", {3, 3}), Gives("345"));
  EXPECT_THAT(Get("a", {8, 5}), Gives("89"));
  EXPECT_THAT(Get("a", {11, 5}), Gives(""));
  Inject({"other_etag", "no_metadata", "no_metadata"});
  EXPECT_OK(Put("b", kBytes));
  EXPECT_THAT(Get("b"), Gives(kBytes));
  EXPECT_EQ(errors_.count(), 0);
}

TEST_F(S3FaultTest, AnObjectThatStaysWrongIsDamaged) {
  Inject({"flip", "again"});
  EXPECT_THAT(Get("a"), FailsWith(Code::kDataLoss, location_ + "/a"));
  EXPECT_THAT(Get("a", {0, 10}), FailsWith(Code::kDataLoss, "damaged"));
}

TEST_F(S3FaultTest, NoBrokenListingPassesForAWholeOne) {
  const auto page = [](const std::string& inside) {
    return "200 <ListBucketResult>" + inside + "</ListBucketResult>";
  };
  const std::string last = "<IsTruncated>false</IsTruncated>";
  const std::string more = "<IsTruncated>true</IsTruncated>";
  Overcome(
      {"cut", "shorten", "200", "200 <html/>", "200 " + ErrorXml("InternalError"),
       "200 <ListBucketResult>" + last, page(""), page(more), page(last + "<KeyCount>1</KeyCount>"),
       page(last + "<Contents><Key>elsewhere</Key></Contents>")},
      [&] { EXPECT_THAT(store_->List(""), Gives(testing::ElementsAre("a"))); });
  ASSERT_NO_FATAL_FAILURE(OpenWithLimits(absl::ZeroDuration()));
  Inject({page(more + "<NextContinuationToken>same</NextContinuationToken>"), "again"});
  EXPECT_THAT(store_->List(""), FailsWith(Code::kUnavailable, "listing"));
}

TEST_F(S3FaultTest, ADeletionFailsIfOneObjectStays) {
  const std::vector<std::string> names = {"a"};
  const auto result = [](const char* code) {
    return "200 <DeleteResult>" + ErrorXml(code) + "</DeleteResult>";
  };
  Overcome({result("InternalError"), "200 " + ErrorXml("InternalError"), "shorten"},
           [&] { EXPECT_OK(store_->DeleteAll(names)); });
  Inject({result("AccessDenied")});
  EXPECT_THAT(store_->DeleteAll(names), FailsWith(Code::kPermissionDenied, "AccessDenied"));
}

TEST_F(S3FaultTest, GivesUpOnAStoreThatStaysAway) {
  ASSERT_NO_FATAL_FAILURE(OpenWithLimits(absl::Milliseconds(60)));
  Inject({"503 " + ErrorXml("SlowDown"), "again"});
  EXPECT_THAT(Put("b", kBytes), FailsWith(Code::kUnavailable, "HTTP 503 SlowDown"));
  EXPECT_EQ(AskProxy("GET", "/requests"), absl::StrCat(errors_.count()));
  ASSERT_NO_FATAL_FAILURE(OpenWithLimits(absl::ZeroDuration(), absl::Seconds(1)));
  Inject({"stall"});
  EXPECT_THAT(Get("a"), FailsWith(Code::kUnavailable, "too slow"));
}

TEST_F(S3FaultTest, TheCheckEndsARequestAndItsRetries) {
  const absl::Status stop = absl::AbortedError("stop");
  Inject({"stall"});
  ASSERT_NO_FATAL_FAILURE(Open(
      location_, [&] { return AskProxy("GET", "/requests") == "0" ? absl::OkStatus() : stop; }));
  EXPECT_EQ(Get("a").status(), stop);
  EXPECT_EQ(errors_.count(), 0);
  Inject({"503", "again"});
  ASSERT_NO_FATAL_FAILURE(
      Open(location_, [&] { return errors_.count() == 0 ? absl::OkStatus() : stop; }));
  EXPECT_EQ(Get("a").status(), stop);
  EXPECT_EQ(errors_.count(), 1);
}

TEST_F(S3FaultTest, OnlyAMissingKeyIsNotFound) {
  const std::string region = ErrorXml("AuthorizationHeaderMalformed", "<Region>eu-west-1</Region>");
  for (const auto& [answer, words] : std::vector<std::pair<std::string, std::string>>{
           {"404 no such route", "check AWS_ENDPOINT_URL"},
           {"301 " + ErrorXml("PermanentRedirect"), "AWS_REGION"},
           {"400 " + region, "AWS_REGION must be eu-west-1"},
           {"403 " + ErrorXml("RequestTimeTooSkewed"), "Skewed"}}) {
    Inject({answer, "again"});
    ExpectEveryCallToFail(Code::kFailedPrecondition, words);
    EXPECT_EQ(AskProxy("GET", "/requests"), "4");
  }
  Inject({});
  ASSERT_NO_FATAL_FAILURE(Open("s3://absent/p"));
  ExpectEveryCallToFail(Code::kFailedPrecondition, "there is no such bucket");
}

TEST_F(S3FaultTest, WrongKeysAreRefusedAndNeverShown) {
  SetVariable("AWS_SECRET_ACCESS_KEY", "hush-secret");
  ASSERT_NO_FATAL_FAILURE(Open(location_));
  ExpectEveryCallToFail(Code::kPermissionDenied, "refuses the keys in the environment");
  EXPECT_THAT(Put("b", kBytes), FailsWith(Code::kPermissionDenied, "SignatureDoesNotMatch"));
  SetVariable("AWS_ACCESS_KEY_ID", "hush-id");
  SetVariable("AWS_SESSION_TOKEN", "hush-token");
  ASSERT_NO_FATAL_FAILURE(Open(location_));
  Inject({"echo_keys"});
  EXPECT_THAT(Get("a"), FailsWith(Code::kPermissionDenied, ";x-amz-security-token, Signature="));
  EXPECT_THAT(errors_.latest(), testing::EndsWith(" [hidden])"));
  EXPECT_THAT(errors_.latest(), testing::Not(testing::HasSubstr("hush")));
}

TEST_F(S3FaultTest, ReadsItsFileAgainWhenKeysAreRefused) {
  const std::string file = folder_ + "/credentials";
  const auto write = [&](const std::string& secret) {
    std::ofstream(file) << "[default]\naws_access_key_id = " << FromEnvironment("TEST_S3_KEY")
                        << "\naws_secret_access_key = " << secret;
  };
  SetVariable("AWS_ACCESS_KEY_ID", "");
  SetVariable("AWS_SECRET_ACCESS_KEY", "");
  SetVariable("AWS_SHARED_CREDENTIALS_FILE", file);
  write("expired");
  ASSERT_NO_FATAL_FAILURE(Open(location_));
  EXPECT_THAT(Get("a"), FailsWith(Code::kPermissionDenied, file));
  write(FromEnvironment("TEST_S3_SECRET"));
  EXPECT_THAT(Get("a"), Gives(kBytes));
}

TEST_F(S3FaultTest, TrustsOnlyTheGivenAuthority) {
  ASSERT_NO_FATAL_FAILURE(UseServer("TEST_TLS_URL"));
  ASSERT_NO_FATAL_FAILURE(Open(location_));
  EXPECT_THAT(Get("a"), FailsWith(Code::kFailedPrecondition, "certificate"));
  SetVariable("AWS_CA_BUNDLE", FromEnvironment("TEST_TLS_CA"));
  ASSERT_NO_FATAL_FAILURE(Open(location_));
  EXPECT_THAT(Get("a"), Gives(kBytes));
}

TEST_F(S3FaultTest, OutlastsAKillOfTheStore) {
  ASSERT_NO_FATAL_FAILURE(UseServer("TEST_S3_URL"));
  ASSERT_NO_FATAL_FAILURE(OpenWithLimits(absl::Minutes(2)));
  std::atomic<bool> restarted = false;
  const auto bytes = [](size_t number) { return std::string(300'000, 'x') + absl::StrCat(number); };
  const std::jthread restart([&] {
    AskProxy("PUT", "/restart");
    restarted = true;
  });
  size_t count = 0;
  for (; !restarted; ++count) {
    ASSERT_OK(Put(absl::StrCat("n", count), bytes(count)));
    ASSERT_THAT(Get("a"), Gives(kBytes));
  }
  EXPECT_GT(errors_.count(), 0);
  EXPECT_THAT(store_->List("n"), Gives(testing::SizeIs(count)));
  for (size_t i = 0; i < count; ++i)
    EXPECT_TRUE(Get(absl::StrCat("n", i)).value_or("") == bytes(i));
}

}  // namespace
}  // namespace binfleet
