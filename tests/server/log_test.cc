#include <future>
#include <memory>
#include <vector>

#include "server/coordinator/log/durable_log.h"
#include "server/coordinator/log/memory_log.h"
#include "tests/disk/memory_disks.h"
#include "tests/server/fakes.h"
#include "tests/status_matchers.h"

namespace binfleet {
namespace {

constexpr BookNumber kLoggedBook = 50;
constexpr WorkerId kLoggedWorker = 3;

// Whether the log is durable.
class LogTest : public testing::TestWithParam<bool> {
 protected:
  void SetUp() override { Open(); }

  void Open() {
    log_.reset();
    if (!GetParam()) {
      log_ = std::make_unique<MemoryLog>();
      return;
    }
    log_ = DurableLog::Open(disks_.directory(0), {1 << 20, absl::Minutes(5), &clock_}).value();
  }

  // Appends one change for the worker.
  uint64_t AppendChange() {
    std::vector<Packet> frames;
    log_->AddFrame(MakeChange(100), frames);
    stored_pb::Entry entry;
    entry.mutable_commit()->set_book(kLoggedBook);
    stored_pb::Commit::Delivery& delivery = *entry.mutable_commit()->add_deliveries();
    delivery.set_worker(kLoggedWorker);
    *delivery.mutable_previous() = last_.ToProto();
    delivery.set_changes(1);
    for (const Packet& frame : frames) delivery.set_bytes(delivery.bytes() + frame->size());
    return last_.position = log_->Append(entry, frames).value();
  }

  FakeClock clock_;
  MemoryDisks disks_{{DiskState()}};
  std::unique_ptr<CommitLog> log_;
  LogPosition last_;
};

TEST_P(LogTest, NumbersEntriesInOrderAndSyncsAllThatCameBefore) {
  const uint64_t first = AppendChange();
  EXPECT_EQ(AppendChange(), first + 1);
  std::promise<uint64_t> synced;
  log_->WhenSynced([&](const absl::StatusOr<uint64_t>& upto) { synced.set_value(upto.value()); });
  EXPECT_EQ(synced.get_future().get(), first + 1);
  EXPECT_EQ(log_->synced(), first + 1);
  AppendChange();
  EXPECT_EQ(log_->Sync().value(), first + 2);
  log_.reset();  // Its thread may still be leaving the callback.
}

TEST_P(LogTest, IsTheSameFleetAfterARestartOnlyIfDurable) {
  const uint64_t fleet = log_->recovered().starts.front().incarnation;
  Open();
  EXPECT_EQ(log_->recovered().starts.front().incarnation == fleet, log_->durable());
  EXPECT_NE(log_->recovered().starts.back().incarnation, fleet);
}

TEST_P(LogTest, ReplaysAGapOrSaysThatItIsLost) {
  const uint64_t first = AppendChange();
  const std::vector<uint64_t> later = {AppendChange(), AppendChange()};
  ASSERT_OK(log_->Sync());
  std::vector<uint64_t> sent;
  std::vector<BookNumber> lost;
  const auto send = [&](const worker_pb::Change& change) {
    sent.push_back(change.position());
    return absl::OkStatus();
  };
  const auto lose = [&](BookNumber book, const std::string& /*cause*/) { lost.push_back(book); };
  const Gap gap = {.after = {first}, .before = {UINT64_MAX}, .since = first, .until = later.back()};
  ASSERT_OK(log_->Replay(kLoggedWorker, {{kLoggedBook, gap}}, send, lose));
  EXPECT_EQ(sent, log_->durable() ? later : std::vector<uint64_t>());
  EXPECT_EQ(lost.empty(), log_->durable());
}

INSTANTIATE_TEST_SUITE_P(, LogTest, testing::Bool());

using DurableLogTest = LogTest;

TEST_P(DurableLogTest, AsksForACheckpointInTimeAndThenFreesItsDisk) {
  AppendChange();
  ASSERT_OK(log_->SyncAndApply());
  clock_.Advance(absl::Minutes(4));
  EXPECT_THAT(log_->DueCheckpoints(kLoggedWorker), testing::IsEmpty());
  clock_.Advance(absl::Minutes(2));
  EXPECT_THAT(log_->DueCheckpoints(kLoggedWorker), testing::ElementsAre(kLoggedBook));
  EXPECT_GT(log_->bytes(), 0);

  stored_pb::Entry entry;
  entry.mutable_checkpoint()->set_worker(kLoggedWorker);
  entry.mutable_checkpoint()->set_book(kLoggedBook);
  *entry.mutable_checkpoint()->mutable_place() = last_.ToProto();
  ASSERT_OK(log_->Append(entry, {}));
  ASSERT_OK(log_->SyncAndApply());
  EXPECT_THAT(log_->DueCheckpoints(kLoggedWorker), testing::IsEmpty());
  EXPECT_EQ(log_->bytes(), 0);
}

TEST_P(DurableLogTest, TakesNothingMoreAfterAFailure) {
  log_->Fail(absl::InternalError("the disk is gone")).IgnoreError();
  stored_pb::Entry entry;
  EXPECT_THAT(log_->Append(entry, {}), FailsWith(absl::StatusCode::kUnavailable, "disk is gone"));
}

INSTANTIATE_TEST_SUITE_P(, DurableLogTest, testing::Values(true));

}  // namespace

}  // namespace binfleet
