// Which shards are in which worker's memory.
#include <array>
#include <optional>
#include <vector>

#include "server/coordinator/shards/home_planner.h"
#include "tests/server/fake_fleet.h"

namespace binfleet {
namespace {

TEST(HomePlannerTest, AShardStaysAtHomeOrGoesWhereItIsPreferredOrDisplacesLeast) {
  std::vector<HomePlanner::Shard> shards = {
      {.bytes = 2, .home = 1}, {.bytes = 2, .preferred = 1}, {.bytes = 4}, {.bytes = 8, .home = 2}};
  HomePlanner planner({{1, 10}, {2, 11}}, shards);
  for (size_t i = 0; i < shards.size(); ++i) planner.Place(i);
  for (size_t i = 0; i < shards.size(); ++i) EXPECT_EQ(shards[i].target, i < 3 ? 1 : 2) << i;
}

TEST(HomePlannerTest, AGroupIsPackedTighterIfNeedBeAndIsPlacedWholeOrNotAtAll) {
  std::vector<HomePlanner::Shard> shards = {
      {.bytes = 5, .home = 1}, {.bytes = 5, .home = 2}, {.bytes = 10}, {.bytes = 1, .home = 1}};
  HomePlanner planner({{1, 10}, {2, 10}}, shards);
  EXPECT_EQ(planner.PlaceTogether({0, 1, 2, 3}), 1);
  for (const HomePlanner::Shard& shard : shards) EXPECT_EQ(shard.target, 0);
  EXPECT_EQ(planner.PlaceTogether({0, 1, 2}), 0);
  EXPECT_EQ(shards[0].target, shards[1].target);
  planner.KeepAtHome(3);
  EXPECT_EQ(shards[3].target, 0);
}

TEST(HomePlannerTest, NoShardIsSplitBetweenWorkers) {
  const std::array<uint64_t, 2> budgets = {10, 10};
  EXPECT_TRUE(FitsInto(std::array<uint64_t, 4>{4, 4, 6, 6}, budgets));
  EXPECT_FALSE(FitsInto(std::array<uint64_t, 3>{6, 6, 6}, budgets));
}

using HomesTest = FakeFleetTest;

TEST_F(HomesTest, ABookGivesWayToTheFillsOfAnotherOnlyOnceItIsIdle) {
  Start();
  const FakeWorker& worker = AddWorker(10);
  const ShardKey first = AddBook("first", worker, 6);
  const ShardKey second = AddBook("second", worker, 6);
  Pass(absl::Seconds(8));
  ASSERT_OK(Commit(second));
  EXPECT_TRUE(Holds(worker, first));
  EXPECT_EQ(worker.shards.size(), 1);
  Pass(absl::Seconds(4));
  EXPECT_TRUE(Holds(worker, second));
  EXPECT_EQ(worker.shards.size(), 1);
  v1::FleetStatus status;
  shards().Describe(status);
  EXPECT_EQ(status.unloaded_bytes(), 6 * kUnit);
}

TEST_F(HomesTest, ListsDoNotTurnDenseInRoomThatAnotherShardMustMoveTo) {
  Start();
  const FakeWorker& first = AddWorker(40);
  const FakeWorker& second = AddWorker(40);
  const ShardKey crowded = AddBook("book", first, 0);
  const ShardKey one = AddShard(crowded.book, second, 1);
  const ShardKey other = AddShard(crowded.book, second, 1);
  ShardTable::Charges listed = {{{crowded.id, 0, {8 * kUnit, 2 * kUnit, /*is_reported=*/true}}}};
  ASSERT_OK(shards().Charge(crowded.book, listed));
  shards().ConfirmCharge(crowded.book, listed, {{crowded.id, {}}});
  Settle();
  worker_pb::ShardUse use;
  use.set_home(first.shards.begin()->first);
  use.add_uses()->set_bytes(2 * kUnit);
  use.mutable_uses(0)->set_listed_bytes(2 * kUnit);
  shards().ReportUse(crowded, use);

  const auto promotes = [&](uint64_t units) {
    const CellCharge::Growth growth = {units * kUnit, units * kUnit};
    ShardTable::Charges charges = {{{crowded.id, 0, {0, 1, /*is_reported=*/true}},
                                    {one.id, 0, growth},
                                    {other.id, 0, growth}}};
    EXPECT_OK(shards().Charge(crowded.book, charges));
    shards().UndoCharge(crowded.book, charges);
    return !charges.promoted.empty();
  };
  EXPECT_FALSE(promotes(32));
  EXPECT_FALSE(promotes(6));  // The book would take over a quarter of the fleet.
  EXPECT_TRUE(promotes(5));
}

TEST_F(HomesTest, ReadsTakeTheMemoryAtOnceAndInTurn) {
  Start();
  const FakeWorker& worker = AddWorker(10);
  const ShardKey first = AddBook("first", worker, 6);
  const ShardKey second = AddBook("second", worker, 6);
  std::optional<ShardTable::Demand> earlier(std::in_place, shards(), std::vector{second});
  const ShardTable::Demand later(shards(), {first});
  Settle();
  EXPECT_TRUE(Holds(worker, second));
  EXPECT_TRUE(earlier->FindHome(second).value().has_value());
  EXPECT_THAT(later.FindHome(first).status(),
              FailsWith(absl::StatusCode::kUnavailable, "earlier reads"));
  earlier.reset();
  Settle();
  EXPECT_TRUE(Holds(worker, first));
  EXPECT_EQ(worker.shards.size(), 1);
}

TEST_F(HomesTest, ADueCheckpointBringsItsShardInSoThatTheLogCanShrink) {
  Start();
  const FakeWorker& worker = AddWorker(10);
  const ShardKey busy = AddBook("busy", worker, 6);
  const ShardKey waiting = AddBook("waiting", worker, 6);
  for (absl::Duration time; time <= kCheckpointInterval; time += absl::Seconds(5)) {
    if (time < kCheckpointInterval) {
      EXPECT_FALSE(worker.CellsOf(waiting).has_value());
    }
    ASSERT_OK(Commit(busy));
    Pass(absl::Seconds(5));
  }
  for (const CommitLog::Unsaved& unsaved : parts_->log->ListUnsaved()) {
    EXPECT_TRUE(unsaved.shard == busy);
  }
}

TEST_F(HomesTest, AShardThatOutgrowsItsWorkerMovesBeforeItGetsTheChange) {
  Start();
  FakeWorker& small = AddWorker(2);
  const FakeWorker& large = AddWorker(10);
  const ShardKey shard = AddBook("b", small);
  const std::string before = cells_[shard];
  ASSERT_OK(Commit(shard, 5));
  std::string saved;
  small.during_save = [&](ShardKey key, HomeId /*home*/) {
    saved = small.CellsOf(key).value();
    return absl::OkStatus();
  };
  Settle();
  EXPECT_EQ(saved, before);
  EXPECT_TRUE(small.shards.empty());
  EXPECT_TRUE(Holds(large, shard));
  EXPECT_THAT(Commit(shard, 5), FailsWith(absl::StatusCode::kResourceExhausted, "add workers"));
}

TEST_F(HomesTest, WithTooFewWorkersFillsGoOnAndReadsSayWhatIsMissing) {
  Start();
  const FakeWorker& kept = AddWorker(10);
  FakeWorker& lost = AddWorker(10);
  const ShardKey first = AddBook("b", kept, 7);
  const ShardKey second = AddShard(first.book, lost, 7);
  lost.silent = true;
  Pass(kWorkerTimeout + absl::Seconds(1));
  ASSERT_OK(Commit(second, 1));
  const ShardTable::Demand read(shards(), {first, second});
  Settle();
  const ShardKey homeless = kept.CellsOf(first) ? second : first;
  EXPECT_THAT(read.FindHome(homeless).status(),
              FailsWith(absl::StatusCode::kUnavailable, "are missing, so add workers"));
  const FakeWorker& added = AddWorker(10);
  Settle();
  EXPECT_TRUE(Holds(added, homeless));
  EXPECT_OK(read.FindHome(homeless));
}

TEST_F(HomesTest, ANewWorkerTakesHalfOfTheShardsAndNoneMovesTwice) {
  Start();
  const FakeWorker& old = AddWorker(10);
  const BookNumber book = AddBook("b", old, 2).book;
  for (int i = 0; i < 3; ++i) AddShard(book, old, 2);
  const FakeWorker& added = AddWorker(10);
  Pass(absl::Seconds(15));
  EXPECT_EQ(added.shards.size(), 2);
  EXPECT_EQ(added.loads + old.loads, 2);
  for (const auto& [shard, cells] : cells_) EXPECT_NE(Holds(old, shard), Holds(added, shard));
}

TEST_F(HomesTest, InMemoryADrainMovesShardsOnlyIntoFreeMemory) {
  Start(/*durable=*/false);
  const FakeWorker& drained = AddWorker(10);
  AddWorker(5);
  const ShardKey shard = AddBook("b", drained, 6);
  ASSERT_OK(parts_->workers.BeginDrain(drained.id()));
  shards().Reschedule();
  Settle();
  EXPECT_THAT(shards().IsEmpty(drained.id()),
              FailsWith(absl::StatusCode::kResourceExhausted, "add a worker"));
  const FakeWorker& heir = AddWorker(10);
  ASSERT_OK(Commit(shard));
  Pass(absl::Seconds(1));
  EXPECT_TRUE(shards().IsEmpty(drained.id()).value());
  EXPECT_TRUE(Holds(heir, shard));
  EXPECT_TRUE(host_.ListObjects().empty());
}

}  // namespace

}  // namespace binfleet
