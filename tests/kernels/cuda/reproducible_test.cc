// Each way that the CUDA backend takes to fixed cells must give the bits of the CPU backend.
#include <cmath>
#include <vector>

#include "core/reproducible.h"
#include "kernels/cuda/strategy.h"
#include "kernels/cuda/tuning.h"
#include "tests/kernels/cuda/cuda_test.h"

namespace binfleet {
namespace {

constexpr size_t kSortedRows = cuda::tuning::kMinSortedEntries + 500'077;

TEST(CudaStrategyTest, CutsFixedCellsIntoSlabs) {
  const cuda::Gpu gpu = {.multiprocessors = 132, .shared_bytes = 232'448, .cache_bytes = 50 << 20};
  const auto plan = [&](uint64_t cells, uint64_t entries) {
    const cuda::Slabs slabs = PlanSlabs(gpu, {Storage::kFixedWeight, {0, cells}, entries});
    return std::vector<int64_t>{slabs.count, slabs.copies, slabs.range_bits};
  };
  using testing::ElementsAre;
  EXPECT_THAT(plan(102, kSortedRows), ElementsAre(1, 32, 0));
  EXPECT_THAT(plan(10'002, kSortedRows), ElementsAre(2, 1, 0));
  EXPECT_THAT(plan(30'000, kSortedRows), ElementsAre(1, 16, 7));
  EXPECT_THAT(plan(1'061'208, kSortedRows), ElementsAre(2, 1, 13));
  EXPECT_THAT(plan(102, 100), testing::Each(0));
  EXPECT_THAT(plan(30'000, kSortedRows / 2), testing::Each(0));
  EXPECT_THAT(plan(5'000'000, 1 << 28), testing::Each(0));
}

class CudaFixedTest : public CudaTest {
 protected:
  // Both signs and full mantissas, from near the largest down to those that round to nothing.
  std::vector<double> WildWeights(size_t count) {
    std::vector<double> weights(count);
    for (double& weight : weights) {
      const int64_t mantissa = static_cast<int64_t>(input_.Below(1ULL << 54)) - (1LL << 53);
      weight = std::ldexp(mantissa, -34 - static_cast<int>(input_.Below(100)));
    }
    return weights;
  }

  // Fills block 1 with each weight in turn. Its tiles come in parts, and so lie apart.
  void ExpectTheSameBits(const Spec& spec, const Column& x, const std::vector<Column>& weights) {
    const auto layout = Layout::Create(spec).value();
    const std::vector<uint64_t> tiles = FirstTiles(*layout, 2 * layout->cells_per_block());
    const auto own = std::span(tiles).subspan(layout->cells_per_block() / layout->tile_cells());
    const uint64_t base = layout->cells_per_block();
    const auto cpu = OpenBackend({}).value();
    std::vector<std::vector<Word>> cells;
    for (Backend* backend : {cpu.get(), backend_.get()}) {
      const auto store = backend->NewStore(layout).value();
      for (const size_t count : {own.size() / 3, own.size() / 2, own.size()}) {
        ASSERT_OK(store->Reserve(own.first(count)));
      }
      const auto place = [&](const Column& column) {
        return backend == cpu.get() ? column : OnDevice(column);
      };
      Events events = {.rows = x.size, .coordinates = {place(x)}, .bases = {&base, 1}};
      for (const Column& weight : weights) {
        events.weight = place(weight);
        ASSERT_OK(store->Fill(events));
      }
      ASSERT_OK_AND_ASSIGN(cells.emplace_back(), ReadAll(store->Gather(own)));
    }
    arrays_.clear();
    EXPECT_FALSE(IsEmpty(cells[0].data(), cells[0].size()));
    EXPECT_TRUE(cells[0] == cells[1]) << StorageName(spec.storage) << ", " << base << " cells";
  }

  static Spec SpecOf(Storage storage, int64_t bins, double max_weight = 0) {
    Spec spec = {{Axis::IntCategory("", {}, /*growth=*/true), UnitBins(bins)}, storage};
    spec.axes[1].underflow = false;  // So that some rows are dropped.
    spec.max_weight = max_weight;
    return spec;
  }
};

// One slab and several, without a sort and with one, then global atomics and a partition.
TEST_F(CudaFixedTest, EveryStrategyGivesTheBitsOfTheCpu) {
  const std::vector<double> weights = WildWeights(kSortedRows);
  const Column narrow = input_.Uniform(ColumnType::kFloat32, kSortedRows, -1e6, 1e6);
  for (const int64_t bins : {100, 10'000, 23'000, 65'535, 1'061'000, 2'000'000, 8'000'000}) {
    const auto end = static_cast<double>(bins);
    const Column x = input_.Uniform(ColumnType::kFloat32, kSortedRows, -0.01 * end, 1.01 * end);
    for (const Storage storage : kFixedStorages) {
      ExpectTheSameBits(SpecOf(storage, bins), x, {weights, narrow, Column(), Column(-0.1)});
    }
  }
}

// Their sums keep passing zero, which carries through every word.
TEST_F(CudaFixedTest, HotBinsGiveTheBitsOfTheCpu) {
  std::vector<double> weights = WildWeights(kSortedRows);
  for (size_t i = 1; i < kSortedRows; i += 2) weights[i] = -weights[i - 1];
  weights[0] = 1e6;
  // In some warps half of the lanes meet in a bin, and in others they do not.
  const Column x = input_.Uniform(ColumnType::kFloat32, kSortedRows, 0, 2.2);
  for (const int64_t bins : {100, 10'000, 100'000, 2'000'000, 8'000'000}) {
    for (const Storage storage : kFixedStorages) {
      ExpectTheSameBits(SpecOf(storage, bins), x, {weights, Column()});
    }
  }
}

// A weight of 1 is here the largest, then the unit's root, then has a square that rounds to 0, and
// at last rounds up itself.
TEST_F(CudaFixedTest, CountsGiveTheBitsOfTheCpuAtEveryScale) {
  const Column x = input_.Uniform(ColumnType::kFloat64, 100'000, 0, 10);
  for (const double max_weight : {1.0, 0x1p78, 0x1p79, 0x1p93}) {
    ExpectTheSameBits(SpecOf(Storage::kFixedWeight, 10, max_weight), x, {Column()});
  }
}

TEST_F(CudaFixedTest, WeighsOnTheDeviceAsOnTheHost) {
  const auto layout = MakeLayout({UnitBins(10)}, Storage::kFixedWeight);
  std::vector<double> weights = WildWeights(3'000'001);
  weights.back() = -1e6;
  for (const Column& weight : {Column(weights), input_.Uniform(ColumnType::kFloat32, 33, -1e6, 1e6),
                               input_.Uniform(ColumnType::kInt16, 1000, -100, 100, 1)}) {
    ASSERT_OK_AND_ASSIGN(const auto magnitude, backend_->Weigh(*layout, OnDevice(weight)));
    EXPECT_EQ(magnitude, MagnitudeOfWeights(layout->spec(), weight, weight.size).value());
  }
  for (const double bad : {std::nextafter(1e6, 2e6), -HUGE_VAL, std::nan("")}) {
    weights.back() = bad;
    ASSERT_OK_AND_ASSIGN(const auto magnitude, backend_->Weigh(*layout, OnDevice(weights)));
    EXPECT_EQ(magnitude, std::nullopt) << bad;
  }
}

}  // namespace
}  // namespace binfleet
