#include <map>
#include <numeric>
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
    workers_.Add(MakeWorker(1, kGiB));
    workers_.Add(MakeWorker(2, 3 * kGiB));
    std::iota(ranges_.begin(), ranges_.end(), 0);
  }

  std::vector<WorkerId> ClaimAll(RangeAssigner& assigner) const {
    std::vector<WorkerId> owners;
    owners.reserve(ranges_.size());
    for (const uint64_t range : ranges_) owners.push_back(assigner.ClaimRange(range).value());
    return owners;
  }

  FakeClock clock_;
  WorkerTable workers_{clock_};
  Colocation colocation_;
  const std::shared_ptr<const Layout> layout_ =
      Layout::Create({{Axis::Regular("x", 1 << 24, 0, 1)}}).value();
  RangeAssigner assigner_{*layout_, Placement::kSharded, 0, workers_, colocation_};
  std::vector<uint64_t> ranges_ = std::vector<uint64_t>(100);
};

TEST_F(PlacementTest, SharesRangesOutByFreeMemoryAndKeepsThemOnceCommitted) {
  const std::vector<WorkerId> owners = ClaimAll(assigner_);
  EXPECT_EQ(std::ranges::count(owners, 1), 25);
  assigner_.Commit(ranges_);
  assigner_.Release(ranges_);
  workers_.Add(MakeWorker(3, 100 * kGiB));
  EXPECT_EQ(ClaimAll(assigner_), owners);
  EXPECT_EQ(assigner_.ClaimRange(100).value(), 3);
}

TEST_F(PlacementTest, AnAbandonedTaskLeavesNoAssignmentAndNoColocation) {
  ClaimAll(assigner_);
  assigner_.Release(ranges_);
  for (const WorkerTable::Entry& entry : workers_.List()) EXPECT_EQ(entry.claimed, 0);
  for (const uint64_t range : ranges_) EXPECT_EQ(colocation_.Propose(range, 9), 9);
}

TEST_F(PlacementTest, HistogramsOfOneSizePutARangeOnOneWorker) {
  workers_.Add(MakeWorker(1, 3 * kGiB));
  RangeAssigner other(*layout_, Placement::kSharded, 0, workers_, colocation_);
  std::vector<WorkerId> owners = ClaimAll(assigner_);
  std::ranges::reverse(owners);
  std::ranges::reverse(ranges_);
  EXPECT_EQ(ClaimAll(other), owners);
}

TEST_F(PlacementTest, AWorkerThatIsSilentOrDrainingGetsNothingNew) {
  clock_.Advance(2 * kAwayAfter);
  workers_.RecordHeartbeat(MakeWorker(1, 0)->membership);
  EXPECT_THAT(ClaimAll(assigner_), testing::Each(1));
  workers_.ResetHeartbeats();
  ASSERT_OK(workers_.BeginDrain(1));
  assigner_.UnassignWorker(1);
  EXPECT_THAT(ClaimAll(assigner_), testing::Each(2));
}

TEST_F(PlacementTest, ChargesAllWorkersOrNone) {
  EXPECT_THAT(workers_.Charge({{1, kGiB}, {2, 4 * kGiB}}),
              FailsWith(absl::StatusCode::kResourceExhausted, "worker 2"));
  EXPECT_EQ(workers_.Find(1)->used, 0);
}

TEST(TileOwnershipTest, AClosedShardStaysChargedUntilItIsTaken) {
  TileOwnership ownership;
  ownership.Resize(2);
  ownership.Add(0, 1, TileSet(), 100);
  ownership.Add(1, 1, TileSet(), 20);
  ownership.Add(1, 2, TileSet(), 3);
  ownership.Close(0, 1);
  EXPECT_TRUE(ownership.Of(0).empty());
  EXPECT_EQ(ownership.Clear(), (std::map<WorkerId, uint64_t>{{1, 120}, {2, 3}}));
  EXPECT_EQ(ownership.TakeClosedBytes(1), 0);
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
