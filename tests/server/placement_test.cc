#include <map>
#include <numeric>
#include <set>
#include <vector>

#include "server/coordinator/placement/block_directory.h"
#include "server/coordinator/placement/range_assigner.h"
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

TEST_F(PlacementTest, OnlyCommittedRangesAreFoundWithoutAClaim) {
  std::vector<ShardId> owners = ClaimAll(assigner_);
  assigner_.Commit(std::span(ranges_).first(60));
  std::fill(owners.begin() + 60, owners.end(), 0);
  std::vector<ShardId> found(ranges_.size());
  assigner_.FindCommitted(ranges_, found);
  EXPECT_EQ(found, owners);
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
  ShardTable::Charges charges = {{{shards_.OpenShard(1, 1), 0, {kGiB, kGiB}},
                                  {shards_.OpenShard(1, 2), 0, {4 * kGiB, 4 * kGiB}}}};
  EXPECT_THAT(shards_.Charge(1, charges),
              FailsWith(absl::StatusCode::kResourceExhausted, "worker 2"));
  EXPECT_EQ(workers_.Find(1)->used, 0);
}

TEST_F(PlacementTest, ATaskThatMayFitOnceTheWorkerHasReportedIsToBeRetried) {
  const ShardId shard = shards_.OpenShard(1, 1);
  const auto commit = [&](uint64_t position, uint64_t bytes) -> absl::Status {
    ShardTable::Charges charges = {{{shard, 0, {100 * kGiB, bytes, /*is_reported=*/true}}}};
    BF_RETURN_IF_ERROR(shards_.Charge(1, charges));
    shards_.ConfirmCharge(1, charges, {{shard, {position, 0}}});
    return absl::OkStatus();
  };
  ASSERT_OK(commit(1, kGiB / 4 * 3));
  EXPECT_THAT(commit(2, kGiB / 2), FailsWith(absl::StatusCode::kUnavailable, "yet to report"));
  EXPECT_THAT(commit(2, 2 * kGiB), FailsWith(absl::StatusCode::kResourceExhausted, "worker 1"));

  worker_pb::ShardUse use;
  use.set_home(ShardTable::Demand(shards_, {{1, shard}}).FindHome({1, shard}).value()->id);
  use.mutable_applied()->set_position(1);
  use.add_uses()->set_bytes(1000);
  shards_.ReportUse({1, shard}, use);
  EXPECT_EQ(workers_.Find(1)->used, 1000);
  EXPECT_OK(commit(2, kGiB / 2));
}

TEST(RangesTest, EvenTheWidestHistogramHasFewAndTheirBytesAreExact) {
  const Axis wide = Axis::Integer("", 0, (int64_t{1} << 32) - 3);
  const auto widest = Layout::Create({{wide, wide}}).value();
  EXPECT_EQ((widest->cells_per_block() - 1) >> RangeShift(*widest), 4095);
  EXPECT_EQ(DenseBytes(*widest, std::array<uint64_t, 1>{7}), uint64_t{8} << 52);

  // Its last range has one tile of the two.
  const auto odd = Layout::Create({{Axis::Integer("", 0, (1 << 20) + 100)}}).value();
  EXPECT_EQ(DenseBytes(*odd, std::array<uint64_t, 2>{0, 128}), 3 * odd->tile_bytes());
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
