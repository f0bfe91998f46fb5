// What a log must stand when coordinators share it, with each deposed lead still running.
#include <atomic>
#include <future>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"
#include "tests/server/log_fixture.h"

namespace binfleet {
namespace {

using testing::ElementsAre;

class PostgresLeadsTest : public LogFixture {
 protected:
  PostgresLeadsTest() : LogFixture(LogKind::kPostgres) {}

  // Returns the old lead's log, which has not noticed.
  std::unique_ptr<CommitLog> Depose() {
    return std::exchange(log_, TryToOpen(*host_.store).value());
  }

  static auto IsDeposed() { return FailsWith(absl::StatusCode::kUnavailable, "taken over"); }
};

TEST_F(PostgresLeadsTest, ADeposedLeadAppendsNothing) {
  const uint64_t first = AppendChange();
  ASSERT_OK(log_->Sync());
  AppendChange();
  const std::unique_ptr<CommitLog> deposed = Depose();
  EXPECT_THAT(deposed->Sync(), IsDeposed());
  last_[1] = {first};
  const uint64_t second = AppendChange();
  ASSERT_OK(log_->Sync());
  Open();
  EXPECT_THAT(Replay(1).value(), ElementsAre(first, second));
}

TEST_F(PostgresLeadsTest, TheFenceHoldsBeforeTheNewLeadHasAppended) {
  AppendChange();
  ASSERT_OK(LogTable::TakeOver(postgres_->connector(), TakeLease(), check_));
  EXPECT_THAT(log_->Sync(), IsDeposed());
}

TEST_F(PostgresLeadsTest, ADeposedLeadWithNothingToWriteConfirmsNothing) {
  ASSERT_OK(log_->Confirm());
  EXPECT_THAT(Depose()->Confirm(), IsDeposed());

  const std::unique_ptr<CommitLog> deposed = Depose();
  absl::StatusOr<uint64_t> answer = 0;
  deposed->WhenSynced([&answer](absl::StatusOr<uint64_t> synced) { answer = std::move(synced); });
  for (const auto& answer : deposed->SyncForWaiters()) answer();
  EXPECT_THAT(answer, IsDeposed());
}

TEST_F(PostgresLeadsTest, ADeposedLeadTakesNoLaterPositionForALoss) {
  const std::unique_ptr<CommitLog> deposed = Depose();
  const uint64_t run = log_->recovered().starts.back().incarnation;
  EXPECT_THAT(deposed->CheckHistory(run, log_->synced(), "worker 1"), IsDeposed());
  EXPECT_TRUE(host_.ListObjects().empty());
}

TEST_F(PostgresLeadsTest, ALateTakeOverUnderAnOldLeaseDisturbsNobody) {
  const uint64_t old = TakeLease();
  Open();
  EXPECT_THAT(SqlLog::TakeOver(postgres_->connector(), old, check_, *host_.store, options_),
              FailsWith(absl::StatusCode::kAborted, "taken over"));
  EXPECT_OK(log_->Confirm());
}

TEST_F(PostgresLeadsTest, ADeposedLeadFoldsNoEntryAgain) {
  stored_pb::Entry entry;
  entry.mutable_booked();
  const BookNumber book = log_->Append(entry, {}).value();
  entry = FromText<stored_pb::Entry>(absl::StrCat("commit { tasks: 1 book: ", book, " }"));
  ASSERT_OK(log_->Append(entry, {}));
  ASSERT_OK(log_->Sync());
  const std::unique_ptr<CommitLog> deposed = Depose();
  ASSERT_OK(log_->Append(entry, {}));
  SyncAndMaintain();
  deposed->Maintain();
  ASSERT_OK(log_->Append(entry, {}));
  SyncAndMaintain();
  EXPECT_OK(log_->health());
  EXPECT_EQ(TestDatabase::Number("SELECT tasks FROM books"), 3);
}

TEST_F(PostgresLeadsTest, ADeposedLeadDeletesNothingThatALaterOneNeeds) {
  const uint64_t first = AppendChange({1}, /*in_segment=*/true);
  ASSERT_OK(log_->Sync());
  AppendCheckpoint(1);  // It would release the segment, and never becomes durable.
  const std::unique_ptr<CommitLog> deposed = Depose();
  const uint64_t second = AppendChange({1}, /*in_segment=*/true);
  ASSERT_OK(log_->Sync());
  const ObjectPin staged = log_->objects().NewName();
  ASSERT_OK(host_.store->Put(PartName(*staged, 0), {}));
  const std::vector<std::string> objects = host_.ListObjects();
  host_.clock.Advance(absl::Hours(1));
  deposed->Maintain();
  deposed->CollectGarbage();
  ASSERT_OK(deposed->health());
  EXPECT_EQ(host_.ListObjects(), objects);

  Maintain();
  EXPECT_EQ(host_.ListObjects().size(), objects.size() - 1);
  EXPECT_THAT(Replay(1).value(), ElementsAre(first, second));
}

TEST_F(PostgresLeadsTest, ALeadThatFrozeWithinATransactionHoldsUpNoOther) {
  const uint64_t position = AppendChange();
  ASSERT_OK(log_->Sync());
  for (const char* sql :
       {"UPDATE fleet SET head = 99 RETURNING 1", "UPDATE cursor SET position = 99 RETURNING 1",
        "DELETE FROM log RETURNING 1"}) {
    SCOPED_TRACE(sql);
    const std::unique_ptr<Database> frozen = postgres_->Connect();
    const absl::Status woken = frozen->Transact([&] {
      EXPECT_OK(frozen->QueryNumber(sql));
      EXPECT_OK(TryToOpen(*host_.store));
      return absl::OkStatus();
    });
    EXPECT_THAT(woken, FailsWith(absl::StatusCode::kUnavailable, postgres_->url().name));
  }
  Open();
  EXPECT_THAT(Replay(1).value(), ElementsAre(position));
}

TEST_F(PostgresLeadsTest, ACommitWhoseWaitForTheStandbyIsCancelledIsNotAcknowledged) {
  const uint64_t position = AppendChange({1}, /*in_segment=*/true);
  postgres_->LoseStandby();
  auto synced = std::async(std::launch::async, [this] { return log_->Sync(); });
  TestDatabase::Run(
      absl::StrFormat("SELECT pg_cancel_backend(%d)", TestDatabase::AwaitWaitingCommit()));
  EXPECT_THAT(synced.get(), FailsWith(absl::StatusCode::kUnavailable, "synchronous replication"));
  EXPECT_LT(log_->synced(), position);
  ASSERT_OK(log_->objects().Collect());

  // The primary has it nonetheless.
  postgres_->RegainStandby();
  Open();
  EXPECT_THAT(Replay(1).value(), ElementsAre(position));
}

TEST_F(PostgresLeadsTest, WithoutItsStandbyALeadConfirmsNothingUntilItsLeaseEnds) {
  const auto has_lease = std::make_shared<std::atomic<bool>>(true);
  check_ = [has_lease] {
    return *has_lease ? absl::OkStatus() : absl::UnavailableError("no lease");
  };
  Open();
  postgres_->LoseStandby();
  auto confirmed = std::async(std::launch::async, [this] { return log_->Confirm(); });
  TestDatabase::AwaitWaitingCommit();
  *has_lease = false;
  EXPECT_THAT(confirmed.get(), FailsWith(absl::StatusCode::kUnavailable, "no lease"));
}

TEST_F(PostgresLeadsTest, ALeadWhoseConnectionsBreakStopsAndLosesNothing) {
  const uint64_t position = AppendChange();
  ASSERT_OK(log_->Sync());
  constexpr char kOfLeads[] = " FROM pg_stat_activity WHERE usename = 'binfleet'";
  TestDatabase::Run(
      absl::StrCat("SET client_min_messages = error; SELECT pg_terminate_backend(pid)", kOfLeads));
  ASSERT_TRUE(
      Eventually([&] { return TestDatabase::Number(absl::StrCat("SELECT pid", kOfLeads)) == 0; }));
  EXPECT_THAT(Replay(1), FailsWith(absl::StatusCode::kUnavailable, ""));
  Maintain();
  EXPECT_THAT(log_->health(), FailsWith(absl::StatusCode::kUnavailable, ""));
  Open();
  EXPECT_THAT(Replay(1).value(), ElementsAre(position));
}

TEST_F(PostgresLeadsTest, NoSecondStoreIsAcceptedEvenBeforeTheFirstBook) {
  MemoryDisks other({DiskState()});
  const std::unique_ptr<ObjectStore> store = NewFolderStore(other.NewDirectory(0));
  EXPECT_THAT(TryToOpen(*store), FailsWith(absl::StatusCode::kFailedPrecondition, "--store"));
  EXPECT_TRUE(store->List("").value().empty());
}

TEST_F(PostgresLeadsTest, AnOlderReleaseDoesNotTakeOverANewerLog) {
  TestDatabase::Run("UPDATE fleet SET format = 2");
  EXPECT_THAT(TryToOpen(*host_.store),
              FailsWith(absl::StatusCode::kFailedPrecondition, "newer release"));
  EXPECT_OK(log_->Confirm());
}

}  // namespace
}  // namespace binfleet
