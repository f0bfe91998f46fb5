#ifndef BINFLEET_TESTS_STORE_STORE_FIXTURE_H_
#define BINFLEET_TESTS_STORE_STORE_FIXTURE_H_

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "server/store/open_store.h"
#include "tests/status_matchers.h"

namespace binfleet {

using Code = absl::StatusCode;

inline std::string FromEnvironment(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

inline void SetVariable(const char* name, const std::string& value) {
  setenv(name, value.c_str(), /*overwrite=*/1);
}

// Replaces the user's own settings for S3, and gives each test a folder and a prefix.
class StoreFixture : public testing::Test {
 protected:
  StoreFixture() {
    EXPECT_NE(mkdtemp(folder_.data()), nullptr);
    location_ = "s3://binfleet/" + std::filesystem::path(folder_).filename().string();
    for (const char* name :
         {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_REGION",
          "AWS_DEFAULT_REGION", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_CA_BUNDLE",
          "AWS_PROFILE", "AWS_SHARED_CREDENTIALS_FILE", "SSL_CERT_FILE", "SSL_CERT_DIR"}) {
      unsetenv(name);
    }
    SetVariable("HOME", folder_);
  }
  ~StoreFixture() override { std::filesystem::remove_all(folder_); }

  // Takes the name of a variable that run_with_servers.py sets.
  static void UseServer(const char* url) {
    ASSERT_NE(FromEnvironment(url), "") << "run this through tests/store/run_with_servers.py";
    SetVariable("AWS_ENDPOINT_URL", FromEnvironment(url));
    SetVariable("AWS_ACCESS_KEY_ID", FromEnvironment("TEST_S3_KEY"));
    SetVariable("AWS_SECRET_ACCESS_KEY", FromEnvironment("TEST_S3_SECRET"));
  }

  void Open(const std::string& location, CancelCheck check = nullptr) {
    ASSERT_OK_AND_ASSIGN(store_, OpenStore(location, {&errors_, std::move(check)}));
  }

  absl::Status Put(const std::string& name, std::string_view bytes) {
    return store_->Put(name, {&bytes, 1});
  }

  absl::StatusOr<std::string> Get(const std::string& name, ByteRange range = {}) {
    std::string bytes = "what an earlier read left";
    BF_RETURN_IF_ERROR(store_->GetRange(name, range, bytes));
    return bytes;
  }

  std::string folder_ = testing::TempDir() + "binfleet-store-XXXXXX";
  std::string location_;
  StoreErrors errors_;
  std::unique_ptr<ObjectStore> store_;
};

MATCHER_P(Gives, matcher, "") {
  *result_listener << arg.status();
  return arg.ok() && testing::ExplainMatchResult(matcher, *arg, result_listener);
}

}  // namespace binfleet

#endif  // BINFLEET_TESTS_STORE_STORE_FIXTURE_H_
