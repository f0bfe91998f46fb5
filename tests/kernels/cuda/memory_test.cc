// What a backend that has claimed its memory can do, whatever else happens to the GPU's.
#include <list>
#include <numeric>
#include <optional>
#include <vector>

#include "core/limits.h"
#include "kernels/cuda/free_list.h"
#include "kernels/cuda/tuning.h"
#include "tests/kernels/cuda/cuda_test.h"

namespace binfleet {
namespace {

TEST(FreeListTest, TakesTheSmallestPartThatFitsAndJoinsNeighbours) {
  cuda::FreeList list;
  list.Give(0, 100);
  list.Give(200, 30);
  EXPECT_EQ(list.Take(101), std::nullopt);
  EXPECT_EQ(list.Take(20), 200);
  EXPECT_EQ(list.Take(20), 0);
  list.Give(100, 120);
  EXPECT_EQ(list.Take(210), 20);
  EXPECT_EQ(list.Take(1), std::nullopt);
}

// It must come before any test has started CUDA.
class EagerKernels : public testing::Environment {
  void SetUp() override { LoadKernelsEagerly(); }
};
const testing::Environment* const kEagerKernels =
    testing::AddGlobalTestEnvironment(new EagerKernels);

class FullGpuTest : public CudaTest {
 protected:
  void OpenAndFillGpu(uint64_t budget) {
    ASSERT_OK_AND_ASSIGN(
        backend_, OpenBackend({.cuda = true}, {.memory_bytes = budget, .claim_memory = true}));
    for (size_t bytes = size_t{1} << 40; bytes >= 512;) {
      auto buffer = cuda::NewDeviceBuffer(bytes);
      if (buffer.ok()) {
        arrays_.push_back(*std::move(buffer));
      } else {
        bytes /= 2;
      }
    }
  }
};

// Private copies, global atomics, a partition and buckets.
TEST_F(FullGpuTest, FillsAndProjectsInEveryWay) {
  ASSERT_NO_FATAL_FAILURE(OpenAndFillGpu(700 << 20));
  for (const Storage storage : kStorages) {
    for (const int64_t bins : {100, 15'000'000}) {
      SCOPED_TRACE(absl::StrCat(StorageName(storage), ", ", bins, " bins"));
      CheckedStore cells(*backend_, {UnitBins(bins)}, storage);
      ASSERT_OK(cells.store().Reserve(FirstTiles(cells.layout(), bins + 2)));
      RandomInput input(bins);
      Events events = input.MakeEvents(cells.layout(), cuda::tuning::kMinPartitionEntries + 1);
      const auto end = static_cast<double>(bins);
      events.coordinates = {input.Uniform(ColumnType::kFloat32, events.rows, 0, end, end / 50)};
      ASSERT_OK(cells.Fill(events));
      events.weight = {};
      ASSERT_OK(cells.Fill(events));
      EXPECT_OK(cells.CheckTiles());
      const binfleet::Run total = {0, 1};
      EXPECT_OK(cells.CheckProjection({{{cells.layout().cells_per_block(), 0}}, {0}}, {&total, 1}));
    }
  }
  CheckedStore cells(*backend_, {UnitBins(200), UnitBins(1000)}, Storage::kInt64);
  ASSERT_OK(cells.ReserveBlocks());
  constexpr size_t kRows = cuda::tuning::kMinBucketEntries;
  ASSERT_OK(cells.Fill({.rows = kRows,
                        .coordinates = {input_.Uniform(ColumnType::kUint8, kRows, 0, 200), 7},
                        .bases = kBlockZero}));
  EXPECT_OK(cells.CheckTiles());
}

// Slabs, without a sort and with one, and a partition.
TEST_F(FullGpuTest, FillsFixedCellsAsTheCpuDoes) {
  ASSERT_NO_FATAL_FAILURE(OpenAndFillGpu(700 << 20));
  const auto cpu = OpenBackend({}).value();
  constexpr size_t kRows = cuda::tuning::kMinSortedEntries;
  const Events events = {.rows = kRows,
                         .coordinates = {input_.Uniform(ColumnType::kUint8, kRows, 0, 200)},
                         .bases = kBlockZero,
                         .weight = input_.Uniform(ColumnType::kUint8, kRows, 0, 9)};
  for (const Storage storage : kFixedStorages) {
    for (const int64_t bins : {100, 100'000, 5'000'000}) {
      const auto layout = MakeLayout({Axis::Regular("", bins, 0, 200)}, storage);
      const std::vector<uint64_t> tiles = FirstTiles(*layout, bins + 2);
      std::vector<std::vector<Word>> words;
      for (Backend* backend : {backend_.get(), cpu.get()}) {
        ASSERT_OK_AND_ASSIGN(const auto store, backend->NewStore(layout));
        ASSERT_OK(store->Reserve(tiles));
        ASSERT_OK(store->Fill(events));
        ASSERT_OK(store->CopyTiles(tiles, words.emplace_back(tiles.size() * layout->tile_words())));
      }
      EXPECT_TRUE(words[0] == words[1]) << StorageName(storage) << ", " << bins << " bins";
    }
  }
}

TEST_F(FullGpuTest, FillsWhenAxisTablesOutgrowTheWorkingMemory) {
  ASSERT_NO_FATAL_FAILURE(OpenAndFillGpu(700 << 20));
  std::vector<double> edges(kMaxListedBins);
  std::iota(edges.begin(), edges.end(), 0.0);
  std::list<CheckedStore> stores;
  for (size_t bytes = 0; bytes < 3 * cuda::tuning::kFillBytes; bytes += 8 * edges.size()) {
    CheckedStore& cells = stores.emplace_back(
        *backend_, std::vector{Axis::Variable("", edges), Axis::IntCategory("", {}, true)},
        Storage::kWeightedMean);
    const uint64_t bases[] = {0, kDropped, cells.layout().cells_per_block()};
    ASSERT_OK(cells.Fill({.rows = 1000,
                          .width = 3,
                          .coordinates = {input_.Uniform(ColumnType::kFloat64, 1000, -9, 5000)},
                          .bases = bases,
                          .weight = input_.Weights(Storage::kWeightedMean, 3000),
                          .sample = input_.Samples(Storage::kWeightedMean, 1000)}));
  }
  for (CheckedStore& cells : stores) EXPECT_OK(cells.CheckTiles());
}

TEST_F(FullGpuTest, FillsRowsThatAreWiderThanAnUploadBuffer) {
  ASSERT_NO_FATAL_FAILURE(OpenAndFillGpu(1 << 20));
  CheckedStore cells(*backend_, {UnitBins(10)}, Storage::kDouble);
  const std::vector<uint64_t> bases(cuda::tuning::kUploadBytes / sizeof(double) + 1, 0);
  ASSERT_OK(cells.Fill({.rows = 2,
                        .width = bases.size(),
                        .coordinates = {input_.Uniform(ColumnType::kFloat64, 2, 0, 10)},
                        .bases = bases,
                        .weight = input_.Weights(Storage::kDouble, 2 * bases.size())}));
  EXPECT_OK(cells.CheckTiles());
}

// Two histograms take the smallest tiles in turn, and one then leaves holes too small for a third.
TEST_F(FullGpuTest, GivesOutTheWholeBudgetHoweverItWasFreed) {
  constexpr uint64_t kBudget = 8 << 20;
  constexpr uint64_t kTileCells = 512;
  ASSERT_NO_FATAL_FAILURE(OpenAndFillGpu(kBudget));
  const std::vector<Axis> axes = {UnitBins(kTileCells - 2), Axis::IntCategory("", {}, true)};
  std::optional<CheckedStore> deleted(std::in_place, *backend_, axes, Storage::kDouble);
  CheckedStore kept(*backend_, axes, Storage::kDouble);
  for (uint64_t cell = 0; cell < kBudget / 2 / sizeof(Word); cell += kTileCells) {
    const std::vector<uint64_t> cells = {cell + cell % 499};
    ASSERT_OK(deleted->Scatter({.cells = cells, .weight = 3}));
    ASSERT_OK(kept.Scatter({.cells = cells, .weight = cell + 1}));
  }
  deleted.reset();
  CheckedStore large(*backend_, {UnitBins(kBudget / 2 / sizeof(Word) - 2)}, Storage::kDouble);
  ASSERT_OK(large.ReserveBlocks());
  for (CheckedStore* cells : {&kept, &large}) {
    ASSERT_OK(cells->Fill(input_.MakeEvents(cells->layout(), 1000)));
    EXPECT_OK(cells->CheckTiles());
  }
  EXPECT_THAT(kept.store().Reserve(std::vector{kBudget}),
              FailsWith(absl::StatusCode::kResourceExhausted, "budget"));
}

TEST_F(FullGpuTest, FillsAndCopiesWhileReadsHaveAllTheirMemory) {
  ASSERT_NO_FATAL_FAILURE(OpenAndFillGpu(64 << 20));
  std::vector<std::unique_ptr<Scratch>> reads;
  for (uint64_t cells = 1 << 24; cells > 0;) {
    auto scratch = backend_->NewScratch(Storage::kInt64, cells);
    if (scratch.ok()) {
      reads.push_back(*std::move(scratch));
    } else {
      cells /= 2;
    }
  }
  CheckedStore cells(*backend_, {UnitBins(3'000'000)}, Storage::kDouble);
  ASSERT_OK(cells.ReserveBlocks());
  ASSERT_OK(cells.Fill(input_.MakeEvents(cells.layout(), 10'000)));
  const std::vector<uint64_t> tiles = FirstTiles(cells.layout(), 3'000'000);
  EXPECT_EQ(cells.store().Gather(tiles).status().code(), absl::StatusCode::kResourceExhausted);
  std::vector<Word> copy(tiles.size() * cells.layout().tile_words());
  ASSERT_OK(cells.store().CopyTiles(tiles, copy));

  reads.clear();
  EXPECT_OK(cells.CheckTiles());
  EXPECT_TRUE(copy == ReadAll(cells.store().Gather(tiles)).value());
}

}  // namespace
}  // namespace binfleet
