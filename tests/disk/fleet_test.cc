// A whole fleet loses its power at each sync in turn, meets damaged files, and has its disks fail.
#include <algorithm>
#include <atomic>
#include <cerrno>
#include <functional>
#include <future>

#include "absl/strings/match.h"
#include "spdlog/spdlog.h"
#include "tests/disk/memory_fleet.h"
#include "tests/disk/rounds.h"
#include "tests/disk/story.h"
#include "tests/status_matchers.h"

namespace binfleet {
namespace {

using absl::StatusCode;
using Kind = Action::Kind;

// Runs actions on a fleet that it may restart, and keeps the moments of all its lives.
class Chronicle {
 public:
  explicit Chronicle(Story before = {}) : story_(std::move(before)) {
    for (Action& action : story_) action.begun = action.acknowledged = 0;
  }

  MemoryFleet& fleet() { return *fleet_; }
  const Story& story() const { return story_; }
  Moment Now() const { return fleet_->disks().Now(); }

  std::vector<Moment> moments() const {
    std::vector<Moment> all = earlier_;
    if (fleet_ == nullptr) return all;
    for (Moment& moment : fleet_->disks().moments()) all.push_back(std::move(moment));
    return all;
  }

  absl::Status Start(std::vector<DiskState> disks, bool eager = false, size_t workers = 2) {
    earlier_ = moments();
    fleet_ = std::make_unique<MemoryFleet>(std::move(disks));
    return fleet_->Start(eager, workers);
  }

  // Runs them at the same time.
  absl::Status Run(Story actions) {
    std::vector<std::future<absl::Status>> results;
    for (Action& action : actions) {
      results.push_back(std::async(std::launch::async, [this, &action] {
        action.begun = earlier_.size() + fleet_->disks().syncs();
        absl::Status status = action.Run(fleet_->client());
        if (status.ok()) action.acknowledged = earlier_.size() + fleet_->disks().syncs();
        return status;
      }));
    }
    absl::Status status;
    for (std::future<absl::Status>& result : results) status.Update(result.get());
    story_.insert(story_.end(), actions.begin(), actions.end());
    return status;
  }

  absl::Status RunInTurn(const Story& actions) {
    for (const Action& action : actions) BF_RETURN_IF_ERROR(Run({action}));
    return absl::OkStatus();
  }

  absl::Status Await(const std::function<bool(const FleetStatus&)>& done) {
    const CancelCheck wait = WaitAtMost(absl::Minutes(1), absl::DeadlineExceededError("in vain"));
    while (true) {
      BF_ASSIGN_OR_RETURN(const FleetStatus status, fleet_->client().GetStatus());
      if (done(status)) return absl::OkStatus();
      BF_RETURN_IF_ERROR(wait());
      absl::SleepFor(absl::Milliseconds(20));
    }
  }

  absl::Status AwaitEmptyLog() {
    return Await([](const FleetStatus& status) { return status.journal_bytes == 0; });
  }

 private:
  std::unique_ptr<MemoryFleet> fleet_;
  std::vector<Moment> earlier_;
  Story story_;
};

// Leaves books "a" and "b" with checkpoints from two workers, and nothing in the log.
absl::Status FillAndSave(Chronicle& run) {
  BF_RETURN_IF_ERROR(run.Start(std::vector<DiskState>(2), /*eager=*/true));
  BF_RETURN_IF_ERROR(run.RunInTurn(
      {{Kind::kBook, "a"}, {Kind::kBook, "b"}, Action::Fill("a", 0), Action::Fill("b", 1)}));
  return run.AwaitEmptyLog();
}

absl::Status RunWorkload(Chronicle& run) {
  BF_RETURN_IF_ERROR(FillAndSave(run));
  BF_RETURN_IF_ERROR(run.Run({Action::Fill("a", 2)}));
  BF_RETURN_IF_ERROR(run.AwaitEmptyLog());

  // Every process is killed. Of three new workers one is lost, and another is stopped.
  BF_RETURN_IF_ERROR(run.Start(run.Now().disks, /*eager=*/false, /*workers=*/3));
  BF_RETURN_IF_ERROR(run.Run({Action::Fill("a", 3), Action::Fill("a", 4), Action::Fill("a", 5)}));
  BF_RETURN_IF_ERROR(run.fleet().StopWorker(1, /*at_once=*/true));
  BF_RETURN_IF_ERROR(
      run.RunInTurn({Action::Fill("a", 6), {Kind::kReset, "b"}, Action::Fill("b", 7)}));
  BF_RETURN_IF_ERROR(run.fleet().StopWorker(2, /*at_once=*/false));
  BF_RETURN_IF_ERROR(run.fleet().StartWorker(4));
  BF_RETURN_IF_ERROR(run.Run({Action::Fill("a", 8)}));

  BF_RETURN_IF_ERROR(run.Start(run.Now().AfterPowerCut(Fate::kMixed, 1), /*eager=*/true));
  BF_RETURN_IF_ERROR(run.RunInTurn({{Kind::kDelete, "b"}, Action::Fill("a", 9)}));
  BF_ASSIGN_OR_RETURN(const FleetStatus status, run.fleet().client().GetStatus());
  BF_RETURN_IF_ERROR(run.fleet().client().DrainWorker(status.workers.at(0).id).status());
  BF_RETURN_IF_ERROR(run.fleet().Tick());
  BF_RETURN_IF_ERROR(run.Run({Action::Fill("a", 10)}));
  return run.AwaitEmptyLog();
}

absl::StatusOr<Story> Check(const Fleet& fleet, const Story& story, size_t moment) {
  BF_ASSIGN_OR_RETURN(const Facts facts, Observe(fleet));
  return Explain(facts, story, moment);
}

// Starts a fleet on what the moment has left, checks it, and has it take a new task and refuse an
// old one. With `again` it then does the same after a power cut within all that.
absl::Status Recover(std::vector<DiskState> disks, const Story& story, size_t moment,
                     std::optional<uint32_t> again) {
  MemoryFleet fleet(std::move(disks));
  BF_RETURN_IF_ERROR(fleet.Start());
  BF_ASSIGN_OR_RETURN(Story counted, Check(fleet.client(), story, moment));
  // What a read has shown must stay, as what was acknowledged does.
  for (Action& action : counted) {
    action.acknowledged = action.acknowledged <= moment ? 0 : fleet.disks().syncs();
    action.begun = 0;
  }
  if (counted.empty()) return Action{Kind::kBook, "a"}.Run(fleet.client());
  if (const Action& last = counted.back(); last.kind == Kind::kFill && last.key()) {
    BF_RETURN_IF_ERROR(last.Run(fleet.client(), /*duplicate=*/true));
  }
  Action& added =
      counted.emplace_back(Action::Fill("a", 20 + 5 * static_cast<int>(counted.size())));
  added.begun = fleet.disks().syncs();
  BF_RETURN_IF_ERROR(added.Run(fleet.client()));
  added.acknowledged = fleet.disks().syncs();
  if (!again) {
    BF_ASSIGN_OR_RETURN(const Facts facts, Observe(fleet.client(), "a"));
    return facts == Predict(counted, "a") ? absl::OkStatus()
                                          : absl::InternalError("a new task has gone wrong");
  }
  std::vector<Moment> moments = fleet.disks().moments();
  moments.push_back(fleet.disks().Now());
  const size_t next = *again % 2 == 0 ? moments.size() - 1 : *again / 2 % moments.size();
  return Annotate(Recover(moments[next].AfterPowerCut(Fate::kMixed, *again), counted, next, {}),
                  "and again at ", moments[next].call);
}

// Most of a restart is waiting.
void InParallel(size_t count, const std::function<void(size_t)>& work) {
  std::atomic<size_t> next = 0;
  std::vector<std::jthread> threads(12);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (size_t i = next++; i < count && !testing::Test::HasFailure(); i = next++) work(i);
    });
  }
}

// The first object that only `later` has.
std::string NewObject(const Moment& earlier, const Moment& later) {
  const Files known = earlier.disks[1].Visible();
  for (const auto& [name, bytes] : later.disks[1].Visible()) {
    if (!known.contains(name)) return name;
  }
  return "";
}

class DiskFleetTest : public testing::Test {
 protected:
  DiskFleetTest() { spdlog::set_level(spdlog::level::off); }

  // Both books have checkpoints. Then "a" takes a small task and a large one, which are in none.
  void Prepare() {
    ASSERT_OK(run_.Start(std::vector<DiskState>(2), /*eager=*/true));
    ASSERT_OK(run_.RunInTurn({{Kind::kBook, "a"}, {Kind::kBook, "b"}, Action::Fill("b", 1)}));
    ASSERT_OK(run_.AwaitEmptyLog());
    const Moment only_b = run_.Now();
    ASSERT_OK(run_.Run({Action::Fill("a", 0)}));
    ASSERT_OK(run_.AwaitEmptyLog());
    const Moment saved = run_.Now();
    ASSERT_OK(run_.Start(saved.disks));
    ASSERT_OK(run_.RunInTurn({Action::Fill("a", 5), Action::Fill("a", 10)}));
    const Moment last = run_.Now();
    checkpoint_ = NewObject(only_b, saved);
    segment_ = NewObject(saved, last);
    ASSERT_FALSE(checkpoint_.empty() || segment_.empty());
    for (const DiskState& disk : last.disks) files_.push_back(disk.Visible());
  }

  // Flips a bit, cuts the file short or removes it.
  static constexpr int kWays = 3;
  std::vector<DiskState> Damaged(size_t disk, const std::string& name, int way) const {
    std::vector<Files> files = files_;
    std::string& bytes = files[disk].at(name);
    const size_t last = bytes.find_last_not_of('\0');
    if (way == 0) bytes[last] ^= 1;
    if (way == 1) bytes.resize(last);
    if (way == 2) files[disk].erase(name);
    return std::vector<DiskState>(files.begin(), files.end());
  }

  // Book "a" says why it is lost, until it is reset, and "b" goes on.
  void ExpectOnlyALost(std::vector<DiskState> disks, const std::string& cause) {
    SCOPED_TRACE(cause);
    MemoryFleet fleet(std::move(disks));
    ASSERT_OK(fleet.Start());
    const Fleet& client = fleet.client();
    EXPECT_THAT(Observe(client, "a"), FailsWith(StatusCode::kDataLoss, cause));
    EXPECT_THAT(Action::Fill("a", 30).Run(client), FailsWith(StatusCode::kDataLoss, cause));
    Story story = run_.story();
    for (const Action& action :
         {Action::Fill("b", 30), Action{Kind::kReset, "a"}, Action::Fill("a", 30)}) {
      ASSERT_OK(story.emplace_back(action).Run(client));
    }
    ASSERT_OK_AND_ASSIGN(const Facts facts, Observe(client));
    EXPECT_EQ(facts, Predict(story));
  }

  // The loss is not logged, so the book is whole again once its object is back.
  void ExpectToHeal(const std::string& object) {
    MemoryFleet damaged(Damaged(1, object, 2));
    ASSERT_OK(damaged.Start(/*eager=*/true));
    ASSERT_THAT(Observe(damaged.client(), "a"), FailsWith(StatusCode::kDataLoss, object));
    const Moment now = damaged.disks().Now();
    Files store = now.disks[1].Visible();
    store[object] = files_[1].at(object);
    EXPECT_OK(Recover({now.disks[0], DiskState(store)}, run_.story(), SIZE_MAX - 1, {}));
  }

  void ExpectToSurviveAPowerCut() {
    const size_t moment = run_.moments().size();
    EXPECT_OK(Recover(run_.Now().AfterPowerCut(Fate::kDropped, 0), run_.story(), moment, {}));
  }

  Chronicle run_;
  std::vector<Files> files_;
  std::string checkpoint_;  // Objects of "a".
  std::string segment_;
};

TEST_F(DiskFleetTest, APowerCutAtAnySyncLosesNoTaskAndLeavesNoneInPart) {
  ASSERT_OK(RunWorkload(run_));
  std::vector<Moment> moments = run_.moments();
  moments.push_back(run_.Now());
  ASSERT_GT(moments.size(), 150);
  // A fleet is slow to start, so it takes six rounds to reach every moment.
  constexpr size_t kStride = 6;
  const size_t per_round = (moments.size() + kStride - 1) / kStride;
  InParallel(per_round * Rounds(), [&](size_t trial) {
    const size_t round = trial / per_round;
    const size_t index = (trial % per_round * kStride + round) % moments.size();
    const Moment& moment = moments[index];
    const auto seed = static_cast<uint32_t>(trial);
    const size_t way = (trial % per_round + round) % 8;
    SCOPED_TRACE(absl::StrCat("moment ", index, ", ", moment.call, ", way ", way, ", seed ", seed));
    if (way == 0) {  // The processes are killed first.
      EXPECT_OK(Recover(moment.disks, run_.story(), index, seed / 8));
      return;
    }
    const Fate fate = way == 1 ? Fate::kKept : (way % 3 == 2 ? Fate::kDropped : Fate::kMixed);
    EXPECT_OK(Recover(moment.AfterPowerCut(fate, seed), run_.story(), index, {}));
  });
}

TEST_F(DiskFleetTest, DamageHasTheResultsThatTheManualLists) {
  ASSERT_NO_FATAL_FAILURE(Prepare());
  InParallel(2 * kWays, [&](size_t index) {
    const auto way = static_cast<int>(index / 2);
    const std::string& object = index % 2 == 0 ? checkpoint_ : segment_;
    SCOPED_TRACE(way);
    ExpectOnlyALost(Damaged(1, object, way), object);
    if (way == 0) ExpectToHeal(object);
  });
  for (const char* name : {"log.sqlite", "log.sqlite-wal", "catalog.sqlite"}) {
    EXPECT_THAT(MemoryFleet(Damaged(0, name, 2)).Start(),
                FailsWith(StatusCode::kDataLoss, "from a backup"));
  }
  EXPECT_THAT(MemoryFleet({DiskState(files_[0]), DiskState()}).Start(),
              FailsWith(StatusCode::kFailedPrecondition, "--store"));
}

TEST_F(DiskFleetTest, SmallFillsGoOnWhileTheStoreFails) {
  ASSERT_OK(FillAndSave(run_));
  const auto reports = [](const FleetStatus::Worker& worker) {
    return absl::StrContains(worker.checkpoint_error, "disk1/");
  };
  run_.fleet().disks().Fail(1, ENOSPC, /*after=*/1);
  ASSERT_OK(run_.Run({Action::Fill("a", 5)}));
  ASSERT_OK(run_.Await(
      [&](const FleetStatus& status) { return std::ranges::any_of(status.workers, reports); }));
  ASSERT_OK(run_.Run({Action::Fill("a", 7)}));
  EXPECT_THAT(Action::Fill("a", 6).Run(run_.fleet().client()),
              FailsWith(StatusCode::kResourceExhausted, "No space left"));
  EXPECT_OK(Check(run_.fleet().client(), run_.story(), SIZE_MAX));
  ExpectToSurviveAPowerCut();
  run_.fleet().disks().Mend();
  ASSERT_OK(run_.AwaitEmptyLog());
  ASSERT_OK(run_.Await(
      [&](const FleetStatus& status) { return std::ranges::none_of(status.workers, reports); }));
  ExpectToSurviveAPowerCut();
}

TEST_F(DiskFleetTest, AFullDiskRefusesTasksAndTheRestGoesOn) {
  ASSERT_OK(FillAndSave(run_));
  const Fleet& client = run_.fleet().client();
  run_.fleet().disks().SetFreeBytes(0, 0);
  ASSERT_OK(run_.Run({Action::Fill("a", 5)}));  // The spare file makes room for it.
  const Action refused = Action::Fill("a", 7);
  EXPECT_THAT(refused.Run(client), FailsWith(StatusCode::kResourceExhausted, "No space left"));
  ASSERT_OK(run_.RunInTurn({{Kind::kDelete, "b"}, {Kind::kBook, "c"}}));
  EXPECT_OK(Check(client, run_.story(), SIZE_MAX));
  ExpectToSurviveAPowerCut();
  run_.fleet().disks().SetFreeBytes(0, 1 << 30);
  absl::Status status;
  ASSERT_OK(run_.Await([&](const FleetStatus& /*status*/) {
    status = refused.Run(client);
    return !absl::IsResourceExhausted(status);
  }));
  ASSERT_OK(status);
  Story story = run_.story();
  story.push_back(refused);
  EXPECT_OK(Check(client, story, SIZE_MAX));
  EXPECT_OK(run_.fleet().Tick());
}

TEST_F(DiskFleetTest, ACoordinatorWhoseLogFailsStopsAndStartsAgain) {
  ASSERT_OK(FillAndSave(run_));
  const std::vector<DiskState> saved = run_.Now().disks;
  constexpr size_t kCalls = 5;  // A row changes at least two pages, of two writes each, and syncs.
  InParallel(kCalls, [&](size_t after) {
    SCOPED_TRACE(after);
    Chronicle run(run_.story());
    ASSERT_OK(run.Start(saved, /*eager=*/true));
    ASSERT_OK(run.AwaitEmptyLog());
    run.fleet().disks().Fail(0, EIO, after);
    EXPECT_THAT(std::string(run.Run({Action::Fill("a", 6)}).message()),
                testing::HasSubstr("Input/output error"));
    EXPECT_THAT(run.fleet().Tick(), FailsWith(StatusCode::kUnavailable, "Input/output error"));
    EXPECT_OK(Recover(run.Now().disks, run.story(), run.moments().size(), 0));
  });
}

}  // namespace
}  // namespace binfleet
