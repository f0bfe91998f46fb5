// What every store must do, over a folder and over SeaweedFS.
#include <random>
#include <thread>
#include <vector>

#include "tests/store/store_fixture.h"

namespace binfleet {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::UnorderedElementsAreArray;

std::string RandomBytes(size_t count, uint32_t seed) {
  std::minstd_rand random(seed + 1);
  std::string bytes(count, 0);
  for (char& byte : bytes) byte = static_cast<char>(random() >> 8);
  return bytes;
}

class StoreTest : public StoreFixture, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "Folder") {
      location_ = folder_ + "/store";
    } else {
      ASSERT_NO_FATAL_FAILURE(UseServer("TEST_S3_URL"));
    }
    Open(location_);
  }
  void TearDown() override { EXPECT_EQ(errors_.count(), 0) << errors_.latest(); }
};

INSTANTIATE_TEST_SUITE_P(, StoreTest, testing::Values("Folder", "S3"),
                         [](const auto& info) { return info.param; });

TEST_P(StoreTest, JoinsPiecesOfAnySize) {
  const std::string bytes = RandomBytes(9'000'001, 0);  // SeaweedFS cuts an object at 8 MiB.
  std::vector<std::string_view> pieces;
  std::string_view rest = bytes;
  for (const size_t size : {0, 1, 0, 262'143, 262'144, 100, 70'000, 9'000'000, 0}) {
    rest.remove_prefix(pieces.emplace_back(rest.substr(0, size)).size());
  }
  ASSERT_OK(store_->Put("a.0", pieces));
  ASSERT_OK_AND_ASSIGN(const std::string whole, Get("a.0"));
  EXPECT_TRUE(whole == bytes);
  EXPECT_THAT(Get("a.0", {(8 << 20) - 5, 10}), Gives(bytes.substr((8 << 20) - 5, 10)));
}

TEST_P(StoreTest, RangesEndWithTheObject) {
  for (const std::string bytes : {"", "0123456789"}) {
    const std::string name = absl::StrCat("of-", bytes.size());
    ASSERT_OK(bytes.empty() ? store_->Put(name, {}) : Put(name, bytes));
    for (const uint64_t offset : {0UL, 3UL, 9UL, 10UL, 1UL << 40}) {
      for (const uint64_t count : {0UL, 1UL, 7UL, 10UL, 11UL, UINT64_MAX - 1, UINT64_MAX}) {
        EXPECT_THAT(Get(name, {offset, count}),
                    Gives(bytes.substr(std::min(offset, bytes.size()), count)))
            << offset << "+" << count;
      }
    }
  }
}

TEST_P(StoreTest, AMissingObjectIsNotFoundAndCanBeDeleted) {
  EXPECT_THAT(store_->List(""), Gives(IsEmpty()));
  ASSERT_OK(Put("a", "x"));
  ASSERT_OK(Put("a", "x"));  // As the fleet's marker is.
  EXPECT_OK(store_->Delete("a"));
  for (const ByteRange range : {ByteRange{}, {0, 0}, {5, 5}}) {
    EXPECT_THAT(Get("a", range), FailsWith(Code::kNotFound, location_ + "/a"));
  }
  EXPECT_OK(store_->Delete("a"));
  EXPECT_OK(store_->DeleteAll(std::vector<std::string>{"a", "b"}));
  EXPECT_OK(store_->DeleteAll({}));
  EXPECT_EQ(store_->Describe(""), location_);
}

TEST_P(StoreTest, ListsAndDeletesMoreThanAPageThatThreadsWrote) {
  constexpr size_t kThreads = 8;
  std::vector<std::string> names(1030);
  for (size_t i = 0; i < names.size(); ++i) names[i] = absl::StrCat("run-", i, ".0");
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (size_t first = 0; first < kThreads; ++first) {
    threads.emplace_back([&, first] {
      for (size_t i = first; i < names.size(); i += kThreads) {
        const std::string bytes = RandomBytes(i, i);
        ASSERT_OK(Put(names[i], bytes));
        if (i % 5 == 0) {
          ASSERT_THAT(Get(names[i]), Gives(bytes));
        }
      }
    });
  }
  threads.clear();
  ASSERT_OK(Put("other", ""));
  ASSERT_OK_AND_ASSIGN(std::vector<std::string> listed, store_->List("run-"));
  std::ranges::sort(names);
  std::ranges::sort(listed);
  EXPECT_EQ(listed, names);
  EXPECT_THAT(store_->List("run-1029"), Gives(ElementsAre("run-1029.0")));
  ASSERT_OK(store_->DeleteAll(names));
  EXPECT_THAT(store_->List(""), Gives(ElementsAre("other")));
}

TEST_P(StoreTest, KeepsToItsOwnPrefixWhateverThatHolds) {
  const std::string odd = location_ + "/a b&c+d=%41 é<'\">#/ü;@:";
  for (const std::string& other : {odd + "2", odd + "/below", odd + " "}) {
    ASSERT_NO_FATAL_FAILURE(Open(other));
    ASSERT_OK(Put("x-theirs", "theirs"));
  }
  ASSERT_NO_FATAL_FAILURE(Open(odd + "/"));
  const std::vector<std::string> names = {"x-1", "x-2"};
  for (const std::string& name : names) ASSERT_OK(Put(name, name));
  EXPECT_THAT(store_->List("x"), Gives(UnorderedElementsAreArray(names)));
  EXPECT_THAT(Get("x-2"), Gives("x-2"));
  EXPECT_EQ(store_->Describe("x-2"), odd + "/x-2");
  ASSERT_OK(store_->DeleteAll(std::vector<std::string>{"x-1", "x-theirs"}));
  ASSERT_OK(store_->Delete("x-2"));
  EXPECT_THAT(store_->List("x"), Gives(IsEmpty()));
  ASSERT_NO_FATAL_FAILURE(Open(odd + "2"));
  EXPECT_THAT(store_->List(""), Gives(ElementsAre("x-theirs")));
}

using FolderStoreTest = StoreFixture;

TEST_F(FolderStoreTest, CountsItsFailures) {
  ASSERT_NO_FATAL_FAILURE(Open(folder_ + "/store"));
  std::filesystem::remove(folder_ + "/store");
  EXPECT_FALSE(Put("a", "x").ok());
  EXPECT_FALSE(store_->List("").ok());
  EXPECT_EQ(errors_.count(), 2);
  EXPECT_THAT(errors_.latest(), testing::HasSubstr(folder_));
}

}  // namespace
}  // namespace binfleet
