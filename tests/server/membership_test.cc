#include <optional>

#include "tests/server/fake_fleet.h"

namespace binfleet {
namespace {

using MembershipTest = FakeFleetTest;

TEST_F(MembershipTest, InMemoryASilentWorkerIsAwayAndThenLostWithItsCells) {
  Start(/*durable=*/false);
  FakeWorker& worker = AddWorker();
  const ShardKey shard = AddBook("b", worker);
  worker.silent = true;
  Pass(kWorkerTimeout - absl::Seconds(1));
  EXPECT_TRUE(parts_->workers.Find(worker.id())->away());
  EXPECT_OK(HealthOf(shard));
  Pass(absl::Seconds(2));
  EXPECT_THAT(HealthOf(shard), FailsWith(absl::StatusCode::kDataLoss, "out of reach for 20s"));
  EXPECT_THAT(manager().Heartbeat(worker.request.served()),
              FailsWith(absl::StatusCode::kFailedPrecondition, "ended"));
}

TEST_F(MembershipTest, TheCoordinatorsOwnPauseIsNotHeldAgainstItsWorkers) {
  Start(/*durable=*/false);
  const FakeWorker& worker = AddWorker();
  host_.clock.Advance(absl::Hours(1));
  manager().Sweep();
  EXPECT_FALSE(parts_->workers.Find(worker.id()).value().away());
}

TEST_F(MembershipTest, RegisteringTwiceGivesOneMembershipAndAnUnreachableWorkerNone) {
  Start(/*durable=*/false);
  FakeWorker& worker = AddWorker();
  EXPECT_TRUE(IsSame(manager().Register(worker.request)->membership(), worker.request.served()));
  worker.reachable = false;
  EXPECT_THAT(Register(worker),
              FailsWith(absl::StatusCode::kUnavailable, "cannot call this worker"));
  EXPECT_OK(manager().Heartbeat(worker.request.served()));
}

TEST_F(MembershipTest, RetiringAWorkerThatIsAwayLosesCellsOnlyInMemory) {
  for (const bool durable : {false, true}) {
    Start(durable);
    FakeWorker& worker = AddWorker();
    const FakeWorker& other = AddWorker();
    const ShardKey shard = AddBook("b", worker);
    EXPECT_THAT(manager().Retire(worker.id()),
                FailsWith(absl::StatusCode::kFailedPrecondition, "not away"));
    worker.silent = true;
    Pass(2 * kAwayAfter);
    EXPECT_EQ(manager().Retire(worker.id()).value().empty(), durable);
    Settle();
    EXPECT_EQ(Holds(other, shard), durable);
    cells_.clear();
  }
}

TEST_F(MembershipTest, ALostWorkersShardIsRebuiltFromItsCheckpointAsFarAsTheCutOfARead) {
  Start();
  FakeWorker& lost = AddWorker();
  const FakeWorker& heir = AddWorker();
  const ShardKey shard = AddBook("b", lost);
  Pass(kCheckpointInterval + absl::Seconds(1));
  ASSERT_OK(Commit(shard));
  std::optional<DeliveryQueues::ReadPin> pin(std::in_place, queues(), shard.book);
  const std::string at_the_cut = cells_[shard];
  ASSERT_OK(Commit(shard));
  lost.silent = true;
  Pass(kWorkerTimeout - absl::Seconds(1));
  EXPECT_TRUE(heir.shards.empty());
  Pass(absl::Seconds(2));
  EXPECT_EQ(heir.loads, 1);
  EXPECT_EQ(heir.CellsOf(shard), at_the_cut);
  pin.reset();
  Settle();
  EXPECT_TRUE(Holds(heir, shard));

  // It was only slow, and its copy must not count as well.
  ASSERT_OK(Register(lost));
  EXPECT_TRUE(lost.shards.empty());
  EXPECT_GT(lost.id(), heir.id());
}

TEST_F(MembershipTest, AnAbsentWorkersChangesLeaveMemoryAndComeBackFromTheLog) {
  Start();
  FakeWorker& worker = AddWorker();
  const ShardKey shard = AddBook("b", worker);
  worker.reachable = false;
  Pass(2 * kAwayAfter);
  ASSERT_OK(Commit(shard, 0, kMaxStalledBytes));
  EXPECT_LT(queues().bytes(), 1000);  // The call that is being repeated.
  ASSERT_OK(Commit(shard));
  worker.reachable = true;
  Settle();
  EXPECT_TRUE(Holds(worker, shard));
}

TEST_F(MembershipTest, AWorkerKeepsItsIdAndItsShardsThroughARestartOfTheCoordinator) {
  Start();
  AddWorker();
  FakeWorker& worker = AddWorker();
  const ShardKey shard = AddBook("b", worker);
  Pass(kCheckpointInterval + absl::Seconds(1));
  ASSERT_OK(Commit(shard));
  Start();
  ASSERT_OK(Register(worker));
  Settle();
  EXPECT_EQ(worker.id(), 2);
  EXPECT_EQ(worker.loads, 0);
  EXPECT_TRUE(Holds(worker, shard));
  EXPECT_EQ(AddWorker().id(), 3);
}

TEST_F(MembershipTest, ACopyFromBeforeTheLastCheckpointIsNotAdopted) {
  Start();
  FakeWorker& worker = AddWorker();
  const ShardKey shard = AddBook("b", worker);
  Settle();
  const auto old_copy = worker.shards;
  ASSERT_OK(Commit(shard));
  Pass(kCheckpointInterval + absl::Seconds(1));
  Start();
  worker.shards = old_copy;
  ASSERT_OK(Register(worker));
  Settle();
  EXPECT_TRUE(worker.shards.empty());  // It is loaded when it is used.
  const ShardTable::Demand read(shards(), {shard});
  Settle();
  EXPECT_TRUE(Holds(worker, shard));
}

TEST_F(MembershipTest, AWorkerThatHasSeenMoreThanTheLogHasStopsTheCoordinator) {
  Start();
  FakeWorker& worker = AddWorker();
  AddBook("b", worker);
  Settle();
  Start();
  ++worker.shards.begin()->second.applied.position;
  EXPECT_THAT(Register(worker), FailsWith(absl::StatusCode::kFailedPrecondition, "old copy"));
  EXPECT_THAT(parts_->log->health(), FailsWith(absl::StatusCode::kDataLoss, "old copy"));
}

TEST_F(MembershipTest, AWorkerThatLeavesIsDismissedOnceItsShardsAreSaved) {
  Start();
  const FakeWorker& leaving = AddWorker();
  const FakeWorker& heir = AddWorker();
  const ShardKey shard = AddBook("b", leaving);
  worker_pb::LeaveRequest request;
  *request.mutable_membership() = leaving.request.served();
  EXPECT_FALSE(manager().Leave(request).dismissed());
  ASSERT_OK(Commit(shard));
  Settle();
  EXPECT_TRUE(manager().Leave(request).dismissed());
  EXPECT_EQ(heir.loads, 1);
  EXPECT_TRUE(Holds(heir, shard));
}

TEST_F(MembershipTest, ACheckpointFromAHomeThatWasGivenUpIsNeitherLoggedNorAnError) {
  for (const absl::Status& answer : {absl::OkStatus(), absl::UnavailableError("it has moved")}) {
    Start();
    FakeWorker& worker = AddWorker();
    const ShardKey shard = AddBook("b", worker);
    worker.during_save = [&](ShardKey /*shard*/, HomeId /*home*/) {
      EXPECT_OK(parts_->catalog.Delete(ToProto(parts_->catalog.Find(shard.book)->ref())));
      return answer;
    };
    for (int i = 0; i < 100 && worker.during_save != nullptr; ++i) Pass(absl::Seconds(1));
    EXPECT_TRUE(worker.during_save == nullptr);
    EXPECT_OK(parts_->workers.CheckAllHealthy());
    EXPECT_TRUE(host_.ListObjects().empty());
  }
}

TEST_F(MembershipTest, AShardThatFailsIsRebuiltElsewhereAndThreeFailuresDamageItsBook) {
  Start();
  FakeWorker& first = AddWorker();
  FakeWorker& second = AddWorker();
  first.fails_changes = true;
  const ShardKey shard = AddBook("b", first);
  Settle();
  EXPECT_TRUE(first.shards.empty());
  EXPECT_TRUE(Holds(second, shard));
  second.fails_changes = true;
  ASSERT_OK(Commit(shard));
  Settle();
  EXPECT_THAT(HealthOf(shard), FailsWith(absl::StatusCode::kDataLoss, "a bad kernel"));
  EXPECT_TRUE(first.shards.empty() && second.shards.empty());
}

}  // namespace

}  // namespace binfleet
