#include <map>
#include <numeric>
#include <set>
#include <vector>

#include "server/coordinator/placement/block_directory.h"
#include "server/coordinator/placement/range_assigner.h"
#include "server/coordinator/placement/tile_ownership.h"
#include "server/protocol/heartbeat.h"
#include "tests/server/fakes.h"
#include "tests/status_matchers.h"

namespace binfleet {
namespace {

constexpr uint64_t kGiB = uint64_t{1} << 30;

class PlacementTest : public testing::Test {
 protected:
  PlacementTest() {
    AddWorker(1, kGiB);
    AddWorker(2, 3 * kGiB);
    std::iota(ranges_.begin(), ranges_.end(), 0);
  }

  void AddWorker(WorkerId id, uint64_t budget) { shards_.AddWorker(MakeWorker(id, budget), {}); }

  std::vector<ShardId> ClaimAll(RangeAssigner& assigner) const {
    std::vector<ShardId> owners;
    owners.reserve(ranges_.size());
    for (const uint64_t range : ranges_) owners.push_back(assigner.ClaimRange(range).value());
    return owners;
  }

  // Where the shards are, or are to be.
  std::vector<WorkerId> WorkersOf(const std::vector<ShardId>& shards) const {
    std::map<ShardId, WorkerId> homes;
    const ShardTable::Spread spread = chooser_.Spread().value();
    for (const ShardTable::Room& room : spread.workers) {
      for (const ShardId shard : room.shards) homes[shard] = room.worker;
    }
    std::vector<WorkerId> workers;
    workers.reserve(shards.size());
    for (const ShardId shard : shards) workers.push_back(homes[shard]);
    return workers;
  }

  FakeHost host_;
  const std::unique_ptr<CommitLog> log_ = host_.OpenLog(/*durable=*/false);
  WorkerTable workers_{host_.clock};
  Sequencer sequencer_{*log_, 0};
  ShardTable shards_{{}, workers_, sequencer_};
  ShardChooser chooser_{1, shards_};
  Colocation colocation_;
  const std::shared_ptr<const Layout> layout_ =
      Layout::Create({{Axis::Regular("x", 1 << 24, 0, 1)}}).value();
  RangeAssigner assigner_{*layout_, Placement::kSharded, 0, chooser_, colocation_};
  std::vector<uint64_t> ranges_ = std::vector<uint64_t>(100);
};

TEST_F(PlacementTest, SharesRangesOutByFreeMemoryAndKeepsThemOnceCommitted) {
  const std::vector<ShardId> owners = ClaimAll(assigner_);
  EXPECT_EQ(std::ranges::count(WorkersOf(owners), 1), 25);
  assigner_.Commit(ranges_);
  assigner_.Release(ranges_);
  AddWorker(3, 100 * kGiB);
  EXPECT_EQ(ClaimAll(assigner_), owners);
  EXPECT_EQ(WorkersOf({assigner_.ClaimRange(100).value()})[0], 3);
}

TEST_F(PlacementTest, AnAbandonedTaskLeavesNoAssignmentAndNoColocation) {
  ClaimAll(assigner_);
  assigner_.Release(ranges_);
  for (const WorkerTable::Entry& entry : workers_.List()) EXPECT_EQ(entry.claims, 0);
  for (const uint64_t range : ranges_) EXPECT_EQ(colocation_.Propose(range, 9), 9);
}

TEST_F(PlacementTest, HistogramsOfOneSizePutARangeInOneShard) {
  workers_.Add(MakeWorker(1, 3 * kGiB));
  RangeAssigner other(*layout_, Placement::kSharded, 0, chooser_, colocation_);
  std::vector<ShardId> owners = ClaimAll(assigner_);
  std::ranges::reverse(owners);
  std::ranges::reverse(ranges_);
  EXPECT_EQ(ClaimAll(other), owners);
}

TEST_F(PlacementTest, AWorkerThatIsSilentOrDrainingGetsNothingNew) {
  host_.clock.Advance(2 * kAwayAfter);
  workers_.RecordHeartbeat(MakeWorker(1, 0)->membership);
  EXPECT_THAT(WorkersOf(ClaimAll(assigner_)), testing::Each(1));
  assigner_.Release(ranges_);
  workers_.ResetHeartbeats();
  ASSERT_OK(workers_.BeginDrain(1));
  EXPECT_THAT(WorkersOf(ClaimAll(assigner_)), testing::Each(2));
}

TEST_F(PlacementTest, ALargeBookGetsEightShardsOnEachWorker) {
  const auto layout =
      Layout::Create({{Axis::Regular("x", 1 << 16, 0, 1), Axis::Regular("y", 1 << 16, 0, 1)}});
  RangeAssigner large(**layout, Placement::kSharded, 0, chooser_, colocation_);
  const std::vector<ShardId> owners = ClaimAll(large);
  const std::set<ShardId> distinct(owners.begin(), owners.end());
  const std::vector<WorkerId> workers = WorkersOf({distinct.begin(), distinct.end()});
  for (const WorkerId worker : {1, 2}) EXPECT_EQ(std::ranges::count(workers, worker), 8);
}

TEST_F(PlacementTest, AHistogramHasAtMostEightReplicas) {
  for (WorkerId worker = 3; worker <= 12; ++worker) AddWorker(worker, kGiB);
  RangeAssigner replicated(*layout_, Placement::kReplicated, 0, chooser_, colocation_);
  std::set<ShardId> replicas;
  for (int batch = 0; batch < 50; ++batch) replicas.insert(replicated.ClaimReplica().value());
  EXPECT_EQ(replicas.size(), 8);
}

TEST_F(PlacementTest, ChargesAllShardsOrNone) {
  EXPECT_THAT(
      shards_.Charge(1, {{shards_.OpenShard(1, 1), kGiB}, {shards_.OpenShard(1, 2), 4 * kGiB}}),
      FailsWith(absl::StatusCode::kResourceExhausted, "worker 2"));
  EXPECT_EQ(workers_.Find(1)->used, 0);
}

TEST(TileOwnershipTest, ARemovedHistogramGivesItsBytesByShard) {
  TileOwnership ownership;
  ownership.Resize(2);
  ownership.Add(0, 1, TileSet(), 100);
  ownership.Add(0, 1, TileSet(), 20);
  ownership.Add(1, 2, TileSet(), 3);
  EXPECT_EQ(ownership.Remove(0).at(1).bytes, 120);
  EXPECT_TRUE(ownership.Of(0).empty());
  EXPECT_EQ(ownership.Of(1).at(2).bytes, 3);
}

TEST(BlockDirectoryTest, ANumberThatNoTaskCommittedIsUsedAgain) {
  BlockDirectory blocks(Layout::Create({{Axis::StrCategory("p", {}, /*growth=*/true)}}).value());
  const std::vector<uint64_t> abandoned = {blocks.Claim({"never"}).value()};
  const std::vector<uint64_t> kept = {blocks.Claim({"tt"}).value()};
  blocks.Commit(kept);
  blocks.Release(kept);
  blocks.Release(abandoned);
  EXPECT_EQ(blocks.live_count(), 1);
  EXPECT_EQ(blocks.Claim({"dy"}).value(), abandoned[0]);
  EXPECT_EQ(blocks.Claim({"tt"}).value(), kept[0]);
}

}  // namespace

}  // namespace binfleet
