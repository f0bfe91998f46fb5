#include "server/coordinator/ingest/row_partitioner.h"

#include <map>
#include <random>
#include <set>
#include <tuple>
#include <vector>

#include "server/protocol/change_codec.h"
#include "tests/status_matchers.h"

namespace binfleet {
namespace {

ShardId OwnerOf(uint64_t range) { return range * range % 11 + 1; }

// Two ranges in three are committed.
class FixedClaims final : public Claims {
 public:
  explicit FixedClaims(const Spec& spec)
      : booking_{"h", Layout::Create(spec).value(), Placement::kSharded} {}

  const ValidatedBooking& histogram() const override { return booking_; }
  uint32_t index() const override { return 5; }
  uint64_t largest_budget() const override { return UINT64_MAX; }
  absl::StatusOr<uint64_t> ClaimBlock(const BlockLabels& /*labels*/) override { return 0; }
  absl::StatusOr<ShardId> ClaimReplica() override { return 1; }
  absl::StatusOr<ShardId> ClaimRange(uint64_t range) override {
    claimed.insert(range);
    return OwnerOf(range);
  }
  void FindCommitted(std::span<const uint64_t> ranges, std::span<ShardId> owners) const override {
    for (size_t i = 0; i < ranges.size(); ++i) {
      if (ranges[i] % 3 != 0) owners[i] = OwnerOf(ranges[i]);
    }
  }

  std::multiset<uint64_t> claimed;

 private:
  const ValidatedBooking booking_;
};

// Partitions random rows, and keeps what each shard must get.
class PartitionedTask {
 public:
  explicit PartitionedTask(const Spec& spec) : claims_(spec) {}

  // A tenth of the entries are dropped.
  void Add(size_t rows, size_t width, uint64_t end, bool scalar_weight = false) {
    std::vector<uint64_t> cells(rows * width);
    std::vector<float> weights(cells.size());
    std::vector<int16_t> samples(rows);
    for (int16_t& sample : samples) sample = static_cast<int16_t>(random_());
    const bool is_mean = IsMean(layout_.storage());
    for (size_t i = 0; i < cells.size(); ++i) {
      weights[i] = scalar_weight ? 2.5F : static_cast<float>(random_() % 1000);
      cells[i] = random_() % 10 == 0 ? kDropped : random_() % end;
      if (cells[i] == kDropped) continue;
      expected_[OwnerOf(cells[i] >> RangeShift(layout_))].emplace_back(
          cells[i], weights[i], is_mean ? samples[i / width] : 0);
    }
    ASSERT_OK(partitioner_.Partition(
        {cells, end, width, scalar_weight ? Column(2.5) : weights, is_mean ? samples : Column()}));
  }

  void Check(bool exact_tiles) {
    partitioner_.Flush();
    ASSERT_EQ(payloads_.all().size(), expected_.size());
    std::multiset<uint64_t> uncommitted;
    for (const ShardPayload& payload : payloads_.all()) {
      const std::vector<Entry>& expected = expected_[payload.shard];
      EXPECT_TRUE(Parse(payload) == expected) << "shard " << payload.shard;
      EXPECT_EQ(payload.entries, expected.size());
      std::set<uint64_t> tiles;
      std::set<uint64_t> ranges;
      for (const auto& [cell, weight, sample] : expected) {
        tiles.insert(cell >> layout_.tile_shift());
        const uint64_t range = cell >> RangeShift(layout_);
        if (ranges.insert(range).second && range % 3 == 0) uncommitted.insert(range);
      }
      EXPECT_EQ(payload.ranges.Sorted(), std::vector(ranges.begin(), ranges.end()));
      EXPECT_GE(payload.tiles, tiles.size());
      EXPECT_LE(payload.tiles, exact_tiles ? tiles.size() : expected.size());
    }
    EXPECT_EQ(claims_.claimed, uncommitted);
  }

 private:
  using Entry = std::tuple<uint64_t, double, double>;

  std::vector<Entry> Parse(const ShardPayload& payload) const {
    std::vector<Entry> all;
    for (const Packet& bytes : payload.changes) {
      worker_pb::Change change;
      EXPECT_TRUE(change.ParseFromString(*bytes));
      EXPECT_EQ(change.histogram(), claims_.index());
      const Entries entries = ViewEntries(change.entries(), layout_).value();
      for (size_t i = 0; i < entries.cells.size; ++i) {
        all.emplace_back(entries.cells.At<uint64_t>(i), entries.weight.At<double>(i),
                         entries.sample.present() ? entries.sample.At<double>(i) : 0);
      }
    }
    return all;
  }

  FixedClaims claims_;
  const Layout& layout_ = *claims_.histogram().layout;
  ShardPayloads payloads_{claims_};
  RowPartitioner partitioner_{payloads_};
  std::mt19937_64 random_{1};
  std::map<ShardId, std::vector<Entry>> expected_;
};

TEST(RowPartitionerTest, EachShardGetsItsRowsInOrderAcrossSeveralChanges) {
  PartitionedTask task({{Axis::Regular("x", 1 << 20, 0, 1)}, Storage::kWeight});
  for (int i = 0; i < 40; ++i) task.Add(8000, 1, /*end=*/9000);
  task.Check(/*exact_tiles=*/true);
}

TEST(RowPartitionerTest, CountsTheTilesWithinLargeRanges) {
  PartitionedTask task({{Axis::Regular("x", 1 << 28, 0, 1)}, Storage::kWeight});
  for (int i = 0; i < 3; ++i) task.Add(8000, 1, /*end=*/1 << 28);
  task.Check(/*exact_tiles=*/true);
}

TEST(RowPartitionerTest, TakesMoreRangesThanItsCacheHoldsAndRowsOfChangingForms) {
  PartitionedTask task({{Axis::Regular("x", 1 << 19, 0, 1), Axis::StrCategory("p", {}, true)},
                        Storage::kWeightedMean});
  for (const size_t rows : {1, 3, 100, 2000}) {
    task.Add(rows, 1, /*end=*/uint64_t{1} << 24);
    task.Add(rows, 3, /*end=*/uint64_t{1} << 24);
    task.Add(rows, 1, /*end=*/uint64_t{1} << 24, /*scalar_weight=*/true);
    task.Add(rows, 2, /*end=*/uint64_t{1} << 34);
  }
  task.Check(/*exact_tiles=*/false);
}

}  // namespace
}  // namespace binfleet
