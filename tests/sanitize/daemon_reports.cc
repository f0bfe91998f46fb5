// Fails a test program if a sanitizer reported in any process that it started. A daemon's end alone
// may go unnoticed, since the fleet is made to outlive it.
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"

namespace binfleet {
namespace {

class DaemonReports : public testing::Environment {
 public:
  // This process has read its own options by now, so only its children follow these.
  void SetUp() override {
    ASSERT_NE(mkdtemp(folder_.data()), nullptr) << folder_;
    for (const char* name : {"ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"}) {
      const char* given = std::getenv(name);
      const std::string options =
          absl::StrCat(given != nullptr ? given : "", " log_path='", folder_, "/report'");
      setenv(name, options.c_str(), /*overwrite=*/1);
    }
  }

  void TearDown() override {
    for (const auto& report : std::filesystem::directory_iterator(folder_)) {
      ADD_FAILURE() << "a child process reported:\n" << std::ifstream(report.path()).rdbuf();
    }
    std::filesystem::remove_all(folder_);
  }

 private:
  std::string folder_ = testing::TempDir() + "binfleet-reports-XXXXXX";
};

const testing::Environment* const kReports = testing::AddGlobalTestEnvironment(new DaemonReports);

}  // namespace
}  // namespace binfleet
