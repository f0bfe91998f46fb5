// A book with no fleet writes files that a fleet takes as its own work.
#include <filesystem>
#include <string>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "client/offline/offline_book.h"
#include "tests/fleet/fleet_fixture.h"

namespace binfleet {
namespace {

class OfflineTest : public FleetTest {};
INSTANTIATE_FOR_EACH_DEVICE(OfflineTest);

TEST_P(OfflineTest, AJobResumesAndAFleetComparesItsTasks) {
  const Spec spec = {{Cells("x", 3)}};
  const Book book = MakeBook(spec);
  const std::string path = absl::StrCat(testing::TempDir(), "offline", book.ref().id, ".h5");
  const absl::Cleanup remove = [&] { std::filesystem::remove(path); };
  const TaskKey key = {"a.root"};
  const std::vector<int> x = {0, 2, 2};
  for (const Outcome expected : {Outcome::kCounted, Outcome::kDuplicate}) {
    ASSERT_OK_AND_ASSIGN(const OfflineBook job, OfflineBook::Open(path, {{"h", spec}}));
    EXPECT_EQ(job.IsCounted(key).value(), expected == Outcome::kDuplicate);
    Task task = job.NewTask(key);
    ASSERT_OK(task.Add("h", {{x}}));
    EXPECT_EQ(task.Commit().value(), expected);

    Task outside = job.NewTask();
    const std::vector<Word> cell = {1};
    ASSERT_OK(outside.AddCells("h", {std::vector<binfleet::Run>{{3, 1}}, cell}));
    EXPECT_THAT(outside.Commit(), FailsWith(absl::StatusCode::kInvalidArgument, "outside"));
    ASSERT_OK(job.Close());
  }
  EXPECT_EQ(AddFileToBook(book, path).value(), Outcome::kCounted);
  EXPECT_EQ(AddFileToBook(book, path).value(), Outcome::kDuplicate);
  EXPECT_EQ(FillOnce(book, {{x}}, key).value(), Outcome::kDuplicate);
  EXPECT_THAT(FillOnce(book, {{1}}, key), FailsWith(absl::StatusCode::kAlreadyExists, "contents"));
  EXPECT_THAT(Values(book.Read({"h"})), testing::ElementsAre(1, 0, 2));
}

}  // namespace
}  // namespace binfleet
