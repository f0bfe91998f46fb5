// Workers that are full, late, slow or gone. There is never a silent partial answer.
#include <csignal>
#include <future>
#include <numeric>

#include "tests/fleet/fleet_fixture.h"

namespace binfleet {
namespace {

using absl::StatusCode;

class WorkersTest : public FleetTest {};
INSTANTIATE_FOR_EACH_DEVICE(WorkersTest);

constexpr int64_t kTileCells = 4096;
constexpr uint64_t kTileBytes = kTileCells * sizeof(double);
constexpr int64_t kTiles = 256;  // Each is a range of its own.

Spec Tiled() { return {{Cells("x", kTiles * kTileCells)}}; }

// A row in each of these tiles.
std::vector<int64_t> InTiles(int64_t first, int64_t count) {
  std::vector<int64_t> x;
  for (int64_t tile = first; tile < first + count; ++tile) x.push_back(tile * kTileCells);
  return x;
}

// A row in each cell of them, so that they take all their memory.
std::vector<int64_t> FullTiles(int64_t first, int64_t count) {
  std::vector<int64_t> x(count * kTileCells);
  std::iota(x.begin(), x.end(), first * kTileCells);
  return x;
}

TEST_P(WorkersTest, RangesAreSpreadAndALateWorkerTakesNewOnes) {
  Start({.workers = 2});
  const Book book = MakeBook(Tiled(), Placement::kSharded);
  ASSERT_OK(FillOnce(book, {{FullTiles(0, 20)}}));
  const auto late = StartWorker(GetParam(), "1GiB");
  ASSERT_OK(FillOnce(book, {{FullTiles(0, 30)}}));
  for (const auto& worker : Status().workers) EXPECT_EQ(worker.memory_used, 10 * kTileBytes);
  EXPECT_EQ(Total(book).value(), 50 * kTileCells);
}

TEST_P(WorkersTest, ATaskThatDoesNotFitIsRefusedWholeUntilThereIsRoom) {
  Start({.workers = 2, .memory_bytes = 10 * kTileBytes});
  const Book book = MakeBook(Tiled());
  const auto full = FailsWith(StatusCode::kResourceExhausted, "does not fit");
  EXPECT_THAT(Connect().CreateBook("copies", {{"h", Tiled(), Placement::kReplicated}}), full);
  ASSERT_OK(FillOnce(book, {{FullTiles(0, 20)}}));
  EXPECT_THAT(FillOnce(book, {{FullTiles(0, 25)}}, TaskKey{"a"}), full);
  EXPECT_EQ(Total(book).value(), 20 * kTileCells);

  const auto late = StartWorker("cpu", "1MiB");
  EXPECT_EQ(FillOnce(book, {{FullTiles(0, 25)}}, TaskKey{"a"}).value(), Outcome::kCounted);
  EXPECT_EQ(Total(book).value(), 45 * kTileCells);
}

TEST_P(WorkersTest, TheSmallHistogramsOfOneTaskAreSpreadOverTheWorkers) {
  Start({.workers = 3, .memory_bytes = 10 * kTileBytes});
  for (const Placement placement : {Placement::kSharded, Placement::kReplicated}) {
    std::vector<Booking> histograms;
    histograms.reserve(30);
    for (int i = 0; i < 30; ++i)
      histograms.push_back({absl::StrCat(i), {{Cells("x", 4000)}}, placement});
    const Book book = Connect().CreateBook("book", histograms).value();
    for (int round = 0; round < 3; ++round) {
      Task task = book.NewTask();
      for (const Booking& booking : histograms) ASSERT_OK(task.Add(booking.name, {{0}}));
      ASSERT_OK(task.Commit());
    }
    EXPECT_EQ(Values(book.Read({"29"}))[0], 3);
    ASSERT_OK(Connect().DeleteBook(book.ref()));
  }
}

TEST_P(WorkersTest, LabelsPastTheirLimitAreRefused) {
  const Book book =
      MakeBook({{Axis::StrCategory("name", {}, true), Axis::IntCategory("id", {}, true)}});
  std::vector<int> ids(50'000);
  for (int i = 0; i < std::ssize(ids); ++i) ids[i] = i;
  EXPECT_THAT(FillOnce(book, {{std::string(4096, 'a'), ids}}),
              FailsWith(StatusCode::kResourceExhausted, "label combinations"));
}

TEST_P(WorkersTest, DeletedMemoryCanBeTakenAgainAtOnce) {
  Start({.workers = 2, .memory_bytes = 10 * kTileBytes});
  for (int i = 0; i < 20; ++i) {
    const Book book = MakeBook(Tiled());
    ASSERT_OK(FillOnce(book, {{FullTiles(i, 20)}}));
    if (i % 2 == 1) {
      EXPECT_EQ(Total(book).value(), 20 * kTileCells);
    }
    ASSERT_OK(Connect().DeleteBook(book.ref()));
  }
}

TEST_P(WorkersTest, ATaskPastTheStagingLimitIsRefused) {
  Start({.workers = 1, .coordinator_flags = {"--staging-limit", "1MiB"}});
  const Book book = MakeBook({{Cells("x", 1'000'000'000)}});
  EXPECT_THAT(FillOnce(book, {{std::vector<int>(1'000'000)}}),
              FailsWith(StatusCode::kResourceExhausted, "--staging-limit"));
  EXPECT_EQ(Total(book).value(), 0);
}

TEST_P(WorkersTest, FillsGoOnWhileAWorkerIsFrozenUntilTheBacklogIsFull) {
  Start({.workers = 2, .coordinator_flags = {"--backlog-limit", "100KiB"}});
  const Book book = MakeBook(Tiled(), Placement::kSharded);
  ASSERT_OK(FillOnce(book, {{InTiles(0, kTiles)}}));
  ASSERT_EQ(Total(book).value(), kTiles);
  processes().worker(0).Signal(SIGSTOP);
  int tasks = 1;
  for (; Status().backlog_bytes < 30 << 10; ++tasks) {
    ASSERT_OK(FillOnce(book, {{InTiles(0, kTiles)}}));
  }
  const int too_many = 10 * tasks;
  auto total = std::async([&] {
    for (int i = 0; i < too_many; ++i) EXPECT_OK(FillOnce(book, {{InTiles(0, kTiles)}}));
    return Total(book).value();
  });
  EXPECT_EQ(total.wait_for(std::chrono::seconds(1)), std::future_status::timeout);
  EXPECT_LE(Status().backlog_bytes, 100 << 10);
  processes().worker(0).Signal(SIGCONT);
  EXPECT_EQ(total.get(), (tasks + too_many) * kTiles);
}

TEST_P(WorkersTest, LargeFillsDoNotKeepToThePaceOfAFrozenWorker) {
  Start({.workers = 1});
  const Book book = MakeBook(Tiled(), Placement::kSharded);
  const std::vector<int64_t> x = FullTiles(0, kTiles);
  ASSERT_OK(FillOnce(book, {{x}}));
  ASSERT_EQ(Total(book).value(), x.size());
  processes().worker(0).Signal(SIGSTOP);
  size_t tasks = 1;
  for (; Status().backlog_bytes < 48 << 20; ++tasks) ASSERT_OK(FillOnce(book, {{x}}));
  processes().worker(0).Signal(SIGCONT);
  EXPECT_EQ(Total(book).value(), tasks * x.size());
}

TEST_P(WorkersTest, SmallTasksOfEveryFormThatQueueUpAreAllApplied) {
  Start({.workers = 1});
  const Book small = MakeBook({{Cells("x", 1)}, Storage::kMean}, Placement::kSharded, "small");
  const Book book = MakeBook({Tiled().axes, Storage::kMean});
  ASSERT_OK(FillOnce(book, {{0}, 1, 0}));
  processes().worker(0).Signal(SIGSTOP);
  double w = 1;
  double wx = 0;
  for (int i = 0; i < 48; ++i) {
    const std::vector<float> floats(40, static_cast<float>(i));
    const std::vector<int16_t> shorts(40, static_cast<int16_t>(i + 1));
    const std::vector<Column> forms = {floats, shorts, 2, 3.5};
    const Column& weight = forms[i % 4];
    const Column& sample = forms[i / 4 % 3];
    ASSERT_OK(FillOnce(book, {{InTiles(i, 40)}, weight, sample}));         // As rows.
    ASSERT_OK(FillOnce(small, {{std::vector<int>(40)}, weight, sample}));  // As a cell.
    w += 40 * weight.At<double>(0);
    wx += 40 * weight.At<double>(0) * sample.At<double>(0);
  }
  processes().worker(0).Signal(SIGCONT);
  const CellSummary rows = book.Read({"h", std::vector<size_t>()})->Summary(0);
  EXPECT_EQ(rows.sum_of_weights, w);
  EXPECT_NEAR(rows.value, wx / w, 1e-12);
  const CellSummary cell = small.Read({"h"})->Summary(0);
  EXPECT_EQ(cell.sum_of_weights, w - 1);
  EXPECT_NEAR(cell.value, wx / (w - 1), 1e-12);
}

TEST_P(WorkersTest, AKilledWorkerDamagesItsBooksUntilTheyAreReset) {
  // The end of its process is noticed, with no wait for the timeout.
  Start({.workers = 3, .coordinator_flags = {"--worker-timeout", "3600"}});
  const Book spared = MakeBook(Tiled(), Placement::kSharded, "spared");
  ASSERT_OK(FillOnce(spared, {{0}}));  // On the first worker alone.
  const Book book = MakeBook(Tiled(), Placement::kSharded);
  ASSERT_OK(FillOnce(book, {{InTiles(0, kTiles)}}));
  ASSERT_EQ(Total(book).value(), kTiles);

  processes().worker(2).Signal(SIGKILL);
  const auto lost = FailsWith(StatusCode::kDataLoss, "worker 3");
  EXPECT_THAT(Total(book), lost);
  EXPECT_THAT(FillOnce(book, {{0}}), lost);
  EXPECT_THAT(book.ListTasks(), lost);
  EXPECT_THAT(book.IsCounted({"a"}), lost);
  EXPECT_EQ(Total(spared).value(), 1);

  ASSERT_OK_AND_ASSIGN(const Book again, Connect().ResetBook(book.ref()));
  ASSERT_OK(FillOnce(again, {{InTiles(0, kTiles)}}));
  EXPECT_EQ(Total(again).value(), kTiles);
}

TEST_P(WorkersTest, AStalledWorkerIsWaitedForPastTheTimeout) {
  Start({.workers = 1, .coordinator_flags = {"--worker-timeout", "0.5"}});
  const Book book = MakeBook(Tiled());
  ASSERT_OK(FillOnce(book, {{0}}));
  processes().worker(0).Signal(SIGSTOP);
  ASSERT_OK(FillOnce(book, {{0}}));
  auto total = std::async([&] { return Total(book); });
  EXPECT_TRUE(Eventually([&] { return Status().workers.at(0).away; }));
  EXPECT_EQ(total.wait_for(std::chrono::seconds(1)), std::future_status::timeout);
  processes().worker(0).Signal(SIGCONT);
  EXPECT_EQ(total.get().value(), 2);
}

TEST_P(WorkersTest, AnOpenTaskIsRoutedAgainWhenItsWorkerLeaves) {
  Start({.workers = 2});
  const Book book = MakeBook({{Cells("x", 10'000'000)}});
  std::vector<int> x(500'000);
  for (int i = 0; i < std::ssize(x); ++i) x[i] = 20 * i;
  Task task = book.NewTask();
  ASSERT_OK(task.Add("h", {{x}}));
  ASSERT_TRUE(Eventually([&] { return Status().staged_bytes > 0; }));
  processes().worker(0).Signal(SIGTERM);
  ASSERT_TRUE(Eventually([&] { return Status().workers.size() == 1; }));
  ASSERT_OK(task.Commit());
  EXPECT_EQ(Total(book).value(), x.size());
}

TEST_P(WorkersTest, AWaitCanBeInterrupted) {
  Start({.workers = 1});
  processes().coordinator().Signal(SIGSTOP);
  EXPECT_THAT(Connect({.interrupted = [] { return true; }}).GetStatus(),
              FailsWith(StatusCode::kCancelled, "interrupted"));
}

}  // namespace
}  // namespace binfleet
