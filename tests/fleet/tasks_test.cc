// A task counts once or not at all, and a read sees whole tasks.
#include <atomic>
#include <cstdlib>
#include <future>
#include <numeric>
#include <thread>

#include "tests/fleet/cutting_proxy.h"
#include "tests/fleet/fleet_fixture.h"

namespace binfleet {
namespace {

using absl::StatusCode;
using testing::ElementsAre;

class TasksTest : public FleetTest {};
INSTANTIATE_FOR_EACH_DEVICE(TasksTest);

constexpr int64_t kWide = 10'000'000;

// Enough rows, spread widely enough, to take several messages and reach every worker.
std::vector<int64_t> ManyRows(size_t rows = 600'000) {
  std::vector<int64_t> x(rows);
  for (size_t i = 0; i < rows; ++i) x[i] = static_cast<int64_t>(i * 7919 % kWide);
  return x;
}

// Sets TMPDIR while it lives.
class ScopedTmpdir {
 public:
  // NOLINTBEGIN(concurrency-mt-unsafe)
  explicit ScopedTmpdir(const char* folder) {
    if (const char* before = std::getenv("TMPDIR")) before_ = before;
    setenv("TMPDIR", folder, 1);
  }
  ~ScopedTmpdir() { before_ ? setenv("TMPDIR", before_->c_str(), 1) : unsetenv("TMPDIR"); }
  // NOLINTEND(concurrency-mt-unsafe)

 private:
  std::optional<std::string> before_;
};

TEST_P(TasksTest, ARepeatedKeyChangesNothing) {
  const Book book = MakeBook({{Cells("x", kWide)}});
  const std::vector<int64_t> x = ManyRows();
  const TaskKey key = {"a.root", EntryRange{0, 100}};
  EXPECT_FALSE(book.IsCounted(key).value());
  EXPECT_EQ(FillOnce(book, {{x}}, key).value(), Outcome::kCounted);
  EXPECT_TRUE(book.IsCounted(key).value());
  EXPECT_EQ(FillOnce(book, {{x}}, key).value(), Outcome::kDuplicate);
  EXPECT_THAT(FillOnce(book, {{1}}, key), FailsWith(StatusCode::kAlreadyExists, "other contents"));
  Task changed = book.NewTask(key, {.allow_changes = true});
  ASSERT_OK(changed.Add("h", {{1}}));
  EXPECT_EQ(changed.Commit().value(), Outcome::kDuplicate);
  EXPECT_FALSE(book.IsCounted(key, {.fingerprint = 1}).value());
  EXPECT_TRUE(book.IsCounted(key, {.allow_changes = true, .fingerprint = 1}).value());
  EXPECT_THAT(FillOnce(book, {{1}}, TaskKey{"a.root", EntryRange{50, 150}}), IsInvalid("overlap"));
  EXPECT_EQ(FillOnce(book, {{1}}).value(), Outcome::kCounted);
  EXPECT_EQ(FillOnce(book, {{1}}).value(), Outcome::kCounted);
  EXPECT_EQ(Total(book).value(), x.size() + 2);
  EXPECT_THAT(book.ListTasks().value(), ElementsAre(key));
}

TEST_P(TasksTest, AFillOfManyBatchesPutsEachWeightInItsCell) {
  constexpr int64_t kBins = 1'000'000;
  const Book book = MakeBook({{Cells("x", kBins), Axis::StrCategory("p", {}, /*growth=*/true)}});
  std::vector<int64_t> x(700'001);
  std::vector<float> weights(x.size());
  std::vector<double> expected(2 * kBins);
  for (size_t i = 0; i < x.size(); ++i) {
    // Whole batches are dropped, and lone rows too.
    const bool dropped = (i > 100'000 && i < 400'000) || i % 1001 == 0;
    x[i] = dropped ? -1 : static_cast<int64_t>(i * 7919 % kBins);
    weights[i] = static_cast<float>(i % 13 + 1);
    if (dropped) continue;
    expected[2 * x[i]] += 2 * weights[i];
    expected[2 * x[i] + 1] += 2;
  }
  for (int i = 0; i < 2; ++i) {  // The second finds its ranges committed.
    Task task = book.NewTask();
    ASSERT_OK(task.Add("h", {{x, "a"}, weights}));
    ASSERT_OK(task.Add("h", {{x, "b"}}));
    ASSERT_OK(task.Commit());
  }
  EXPECT_TRUE(Values(book.Read({"h"})) == expected);
}

TEST_P(TasksTest, NeighbouringCellsOfTwoLabelsHaveTheContentsOfTheirRows) {
  const Book book = MakeBook({{Cells("x", 500), Axis::StrCategory("p", {}, /*growth=*/true)}});
  std::vector<Word> words(1000);
  for (const size_t cell : {498, 499, 500, 501}) words[cell] = BitCast<Word>(1.0);
  const std::vector<binfleet::Run> runs = {{0, words.size()}};
  Task summed = book.NewTask(TaskKey{"same"});
  ASSERT_OK(summed.AddBlocks("h", std::vector<BlockLabels>{{"a"}, {"b"}}));
  ASSERT_OK(summed.AddCells("h", {runs, words}));
  EXPECT_EQ(summed.Commit().value(), Outcome::kCounted);
  Task rows = book.NewTask(TaskKey{"same"});
  ASSERT_OK(rows.Add("h", {{std::vector{498, 499}, "a"}}));
  ASSERT_OK(rows.Add("h", {{std::vector{0, 1}, "b"}}));
  EXPECT_EQ(rows.Commit().value(), Outcome::kDuplicate);
}

TEST_P(TasksTest, OfAttemptsThatRunAtOnceExactlyOneCounts) {
  const Book book = MakeBook({{Cells("x", kWide)}});
  const std::vector<int64_t> x = ManyRows();
  std::vector<Task> attempts;
  for (int i = 0; i < 6; ++i) {
    ASSERT_OK(attempts.emplace_back(book.NewTask(TaskKey{"same"})).Add("h", {{x}}));
  }
  std::vector<std::future<Outcome>> outcomes;
  outcomes.reserve(attempts.size());
  for (Task& attempt : attempts) {
    outcomes.push_back(std::async([&attempt] { return attempt.Commit().value(); }));
  }
  int counted = 0;
  for (std::future<Outcome>& outcome : outcomes)
    counted += outcome.get() == Outcome::kCounted ? 1 : 0;
  EXPECT_EQ(counted, 1);
  EXPECT_EQ(Total(book).value(), x.size());
}

TEST_P(TasksTest, AnAbandonedTaskLeavesNothingNotEvenALabel) {
  const Book book = MakeBook({{Axis::StrCategory("process", {}, true), Cells("x", kWide)}});
  const std::vector<int64_t> x = ManyRows();
  {
    Task abandoned = book.NewTask(TaskKey{"abandoned"});
    ASSERT_OK(abandoned.Add("h", {{"ghost", x}}));
    Task slow = book.NewTask();
    ASSERT_OK(slow.Add("h", {{"staged first", x}}));
    ASSERT_TRUE(Eventually([&] { return Status().staged_bytes > x.size() * 5; }));
    ASSERT_OK(FillOnce(book, {{"committed first", 0}}));
    ASSERT_OK(slow.Commit());
  }
  ASSERT_TRUE(Eventually([&] { return Status().staged_bytes == 0; }));
  const auto on_process = [&] { return book.Read({"h", {{0}}}); };
  EXPECT_THAT(Values(on_process()), ElementsAre(1, x.size()));
  ASSERT_OK(FillOnce(book, {{"later", 0}, 7}));  // It takes the number that was given up.
  EXPECT_THAT(on_process()->spec.axes[0].labels,
              ElementsAre(Label("committed first"), Label("staged first"), Label("later")));
  EXPECT_THAT(Values(on_process()), ElementsAre(1, x.size(), 7));
  EXPECT_THAT(book.ListTasks().value(), ElementsAre());
}

TEST_P(TasksTest, AWrongFillLeavesItsTaskAsItWas) {
  const Book book = MakeBook({{Axis::StrCategory("process", {}, true), Cells("x", 2)}});
  Task task = book.NewTask();
  EXPECT_THAT(task.Add("h", {{"ghost", 0.5}}), IsInvalid("integer"));
  EXPECT_THAT(task.Add("other", {{"ghost", 0}}), FailsWith(StatusCode::kNotFound, "'other'"));
  ASSERT_OK(task.Add("h", {{"real", 1}}));
  ASSERT_OK(task.Commit());
  EXPECT_THAT(task.Commit(), FailsWith(StatusCode::kFailedPrecondition, "ended"));
  EXPECT_THAT(Values(book.Read({"h"})), ElementsAre(0, 1));
}

TEST_P(TasksTest, ATaskSurvivesABrokenConnection) {
  (void)MakeBook({{Cells("x", kWide)}});
  CuttingProxy proxy(processes().address());
  const Book book = Fleet::Connect(proxy.address())->OpenBook({"book"}).value();
  const std::vector<int64_t> x = ManyRows();
  proxy.CutAfter(1'500'000);
  EXPECT_EQ(FillOnce(book, {{x}}).value(), Outcome::kCounted);
  EXPECT_EQ(proxy.connections(), 2);
  EXPECT_EQ(Total(book).value(), x.size());
}

TEST_P(TasksTest, ATaskBeyondItsMemorySurvivesBrokenConnections) {
  const Book direct = MakeBook({{Cells("x", kWide)}});
  CuttingProxy proxy(processes().address());
  const Book book =
      Fleet::Connect(proxy.address(), {.replay_bytes = 1'500'000})->OpenBook({"book"}).value();
  const std::vector<int64_t> x = ManyRows();
  std::vector<double> expected(kWide);
  Task task = book.NewTask();
  for (int weight = 1; weight <= 4; ++weight) {
    if (weight > 2) proxy.CutAfter(1'200'000);  // By now, most of the task is in the file.
    ASSERT_OK(task.Add("h", {{x}, static_cast<double>(weight)}));
    for (const int64_t cell : x) expected[cell] += weight;
  }
  EXPECT_GT(task.bytes_sent(), 8'000'000);
  EXPECT_LT(task.memory_bytes(), 4'000'000);
  EXPECT_EQ(task.Commit().value(), Outcome::kCounted);
  EXPECT_GE(proxy.connections(), 2);
  EXPECT_TRUE(Values(direct.Read({"h"})) == expected);
}

TEST_P(TasksTest, ACommitCanRunInTheBackground) {
  const Book direct = MakeBook({{Cells("x", 2)}});
  CuttingProxy proxy(processes().address());
  const Book book = Fleet::Connect(proxy.address())->OpenBook({"book"}).value();
  const auto commit = [&book](int cell) {
    Task task = book.NewTask(TaskKey{"a"});
    EXPECT_OK(task.Add("h", {{cell}}));
    return std::move(task).CommitAsync();
  };
  proxy.LoseAnswers();
  std::future<absl::StatusOr<Outcome>> outcome = commit(1);
  EXPECT_TRUE(Eventually([&] { return Total(direct).value() == 1; }));
  EXPECT_EQ(outcome.wait_for(std::chrono::seconds(0)), std::future_status::timeout);
  proxy.CutNow();
  EXPECT_OK(outcome.get());
  EXPECT_EQ(commit(1).get().value(), Outcome::kDuplicate);
  EXPECT_EQ(commit(0).get().status().code(), StatusCode::kAlreadyExists);
  EXPECT_THAT(Values(direct.Read({"h"})), ElementsAre(0, 1));
}

TEST_P(TasksTest, ATaskThatCannotBeKeptFailsOnlyIfItMustBeSentAgain) {
  (void)MakeBook({{Cells("x", kWide)}});
  const ScopedTmpdir tmpdir("/no/such/folder");
  CuttingProxy proxy(processes().address());
  const Book book =
      Fleet::Connect(proxy.address(), {.replay_bytes = 1})->OpenBook({"book"}).value();
  const std::vector<int64_t> x = ManyRows();
  proxy.CutAfter(1'500'000);
  EXPECT_THAT(FillOnce(book, {{x}}, TaskKey{"a"}),
              FailsWith(StatusCode::kUnavailable, "cannot make a file in /no/such/folder"));
  EXPECT_EQ(Total(book).value(), 0);
  EXPECT_EQ(FillOnce(book, {{x}}, TaskKey{"a"}).value(), Outcome::kCounted);
  EXPECT_EQ(Total(book).value(), x.size());
}

TEST_P(TasksTest, ALostAnswerDoesNotCountATaskTwiceEvenWithoutAKey) {
  const Book direct = MakeBook({{Cells("x", 2)}});
  CuttingProxy proxy(processes().address());
  const Book book = Fleet::Connect(proxy.address())->OpenBook({"book"}).value();
  proxy.LoseAnswers();
  std::future<Outcome> outcome = std::async([&] { return FillOnce(book, {{1}}).value(); });
  EXPECT_TRUE(Eventually([&] { return Total(direct).value() == 1; }));
  proxy.CutNow();
  EXPECT_EQ(outcome.get(), Outcome::kCounted);
  EXPECT_EQ(proxy.connections(), 2);
  EXPECT_EQ(Total(direct).value(), 1);
}

// Sums each histogram of a cut, and counts its ledger.
class CutTotals : public ReadSink {
 public:
  absl::Status OnHistogram(const std::string& /*name*/,
                           std::shared_ptr<const Layout> /*layout*/) override {
    if (on_start) on_start();
    totals.push_back(0);
    return absl::OkStatus();
  }
  absl::Status OnBlocks(std::span<const BlockLabels> /*blocks*/) override {
    return absl::OkStatus();
  }
  absl::Status OnCells(const Sums& sums) override {
    totals.back() = std::accumulate(sums.words.begin(), sums.words.end(), totals.back());
    return absl::OkStatus();
  }
  absl::Status OnTasks(std::span<const TaskKey> keys) override {
    tasks += keys.size();
    return absl::OkStatus();
  }

  std::function<void()> on_start;
  std::vector<uint64_t> totals;
  uint64_t tasks = 0;
};

TEST_P(TasksTest, AReadDuringFillsIsOneCutWithItsLedger) {
  Start();
  const Spec spec = {{Cells("x", 100'000)}, Storage::kInt64};
  const Book book = Connect()
                        .CreateBook("book", {{"a", spec, Placement::kSharded},
                                             {"b", spec, Placement::kReplicated}})
                        .value();
  std::vector<int> x(100);
  for (int i = 0; i < 100; ++i) x[i] = i * 1000;
  std::atomic<uint64_t> acknowledged = 0;
  std::vector<std::jthread> jobs;
  jobs.reserve(3);
  for (int job = 0; job < 3; ++job) {
    jobs.emplace_back([&, job](const std::stop_token& stop) {
      for (uint64_t i = 0; !stop.stop_requested(); ++i, ++acknowledged) {
        Task task = book.NewTask(TaskKey{absl::StrCat(job), EntryRange{i, i + 1}});
        for (const char* name : {"a", "b"}) ASSERT_OK(task.Add(name, {{x}}));
        ASSERT_OK(task.Commit());
      }
    });
  }
  const auto read = [&] {
    for (int i = 0; i < 15; ++i) {
      const uint64_t before = acknowledged;
      CutTotals cut;
      ASSERT_OK(book.Read({}, true, cut));
      EXPECT_GE(cut.tasks, before);
      EXPECT_THAT(cut.totals, ElementsAre(cut.tasks * 100, cut.tasks * 100));
    }
  };
  ASSERT_TRUE(Eventually([&] { return acknowledged > 10; }));
  const std::jthread second_reader(read);
  read();
}

TEST_P(TasksTest, AStalledReadThatCannotSpillStopsNoFillAndExpires) {
  Start({.workers = 2, .coordinator_flags = {"--read-timeout", "2", "--spill-limit", "1"}});
  // Far more than gRPC buffers, so that the coordinator has to wait for the reader.
  const Spec spec = {{Cells("x", 2 * kWide)}, Storage::kInt64};
  const Book book = MakeBook(spec);
  std::vector<int32_t> x(kWide);
  for (int32_t i = 0; i < kWide; ++i) x[i] = 2 * i;
  ASSERT_OK(FillOnce(book, {{x}}));
  const Book other = Connect().OpenBook({"book"}).value();
  CutTotals stalled;
  stalled.on_start = [&] {
    EXPECT_OK(FillOnce(other, {{0}}));
    EXPECT_EQ(Total(other).value_or(0), kWide + 1);  // Waits until the first read has expired.
  };
  EXPECT_FALSE(book.Read({}, false, stalled).ok());
}

TEST_P(TasksTest, ASlowReadThatCannotSpillHoldsUpNoOtherBook) {
  Start({.workers = 1, .coordinator_flags = {"--backlog-limit", "1MiB", "--spill-limit", "1"}});
  const Book book = MakeBook({{Cells("x", 2 * kWide)}, Storage::kInt64});
  std::vector<int32_t> x(kWide);
  for (int32_t i = 0; i < kWide; ++i) x[i] = 2 * i;
  ASSERT_OK(FillOnce(book, {{x}}));
  const Book same = Connect().OpenBook({"book"}).value();
  const Book other = MakeBook({{Cells("x", 1)}}, Placement::kAuto, "other");
  CutTotals slow;
  slow.on_start = [&] {
    EXPECT_OK(FillOnce(same, {{ManyRows()}}));
    EXPECT_GT(Status().backlog_bytes, 1 << 20);
    EXPECT_OK(FillOnce(other, {{0}}));
  };
  ASSERT_OK(book.Read({}, false, slow));
  EXPECT_THAT(slow.totals, ElementsAre(kWide));
}

TEST_P(TasksTest, AStalledTaskExpires) {
  Start({.workers = 1, .coordinator_flags = {"--task-timeout", "1"}});
  const Book book = MakeBook({{Cells("x", kWide)}});
  const ScopedTmpdir tmpdir("/no/such/folder");
  Task forgetful = Connect({.replay_bytes = 0}).OpenBook(book.ref())->NewTask();
  Task replaying = book.NewTask();
  for (Task* task : {&forgetful, &replaying}) {
    ASSERT_OK(task->Add("h", {{ManyRows()}}));
    ASSERT_TRUE(Eventually([&] { return Status().staged_bytes > 0; }));
    ASSERT_TRUE(Eventually([&] { return Status().staged_bytes == 0; }));
  }
  EXPECT_FALSE(forgetful.Commit().ok());
  EXPECT_EQ(Total(book).value(), 0);
  // A client that still has the task sends it again, as after any broken connection.
  ASSERT_OK(replaying.Commit());
  EXPECT_EQ(Total(book).value(), ManyRows().size());
}

TEST_P(TasksTest, IntegerCellsNeverWrap) {
  const Book book = MakeBook({{Cells("x", 2)}, Storage::kInt64});
  ASSERT_OK(FillOnce(book, {{0}, INT64_MAX - 1}));
  EXPECT_THAT(FillOnce(book, {{0}, 2}, TaskKey{"a"}), FailsWith(StatusCode::kOutOfRange, "2^63"));
  ASSERT_OK(FillOnce(book, {{0}, 1}, TaskKey{"a"}));
  EXPECT_THAT(book.Read({"h"})->words, ElementsAre(INT64_MAX, 0));
}

TEST_P(TasksTest, AResetStartsAfreshAndLetsNothingStaleIn) {
  const Book old = MakeBook({{Axis::StrCategory("process", {}, true), Cells("x", kWide)}});
  ASSERT_OK(FillOnce(old, {{"before", 0}}, TaskKey{"a"}));
  Task open = old.NewTask();
  ASSERT_OK(open.Add("h", {{"open", ManyRows()}}));
  const Fleet fleet = Connect();
  ASSERT_OK_AND_ASSIGN(const Book book, fleet.ResetBook({"book"}));
  const auto stale = FailsWith(StatusCode::kFailedPrecondition, "reset");
  EXPECT_THAT(open.Commit(), stale);
  EXPECT_THAT(FillOnce(old, {{"late", 0}}), stale);
  EXPECT_THAT(Total(old), stale);
  EXPECT_EQ(FillOnce(book, {{"after", 0}}, TaskKey{"a"}).value(), Outcome::kCounted);
  EXPECT_THAT(book.Read({"h", {{0}}})->spec.axes[0].labels, ElementsAre(Label("after")));

  ASSERT_OK(fleet.DeleteBook({"book"}));
  EXPECT_THAT(Total(book), FailsWith(StatusCode::kNotFound, "no book"));
  ASSERT_OK(fleet.CreateBook("book", book.histograms()));
  EXPECT_THAT(Total(old), FailsWith(StatusCode::kFailedPrecondition, "replaced"));
}

TEST_P(TasksTest, ExistOkComparesTheSpecs) {
  Axis axis = Axis::Regular("x", 10, 1, 1000);
  axis.transform = Transform::kLog;
  const Book book = MakeBook({{axis}});
  const Fleet fleet = Connect();
  EXPECT_EQ(fleet.CreateBook("book", {{"h", {{axis}}}}, true)->ref().id, book.ref().id);
  EXPECT_THAT(fleet.CreateBook("book", {{"h", {{axis}}}}),
              FailsWith(StatusCode::kAlreadyExists, "exists"));
  axis.stop = 999;
  EXPECT_THAT(fleet.CreateBook("book", {{"h", {{axis}}}}, true),
              FailsWith(StatusCode::kAlreadyExists, "different spec"));
  EXPECT_THAT(fleet.CreateBook("a/b", {{"h", {{axis}}}}), IsInvalid("'/'"));
}

}  // namespace
}  // namespace binfleet
