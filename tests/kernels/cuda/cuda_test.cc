// What only the CUDA backend has: device columns, and its strategies.
#include "tests/kernels/cuda/cuda_test.h"

#include <atomic>
#include <cmath>
#include <cstring>
#include <limits>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "kernels/cuda/strategy.h"
#include "kernels/cuda/tuning.h"

namespace binfleet {
namespace {

using Numbers = std::vector<uint64_t>;

constexpr size_t kLargeBatch = cuda::tuning::kMinPartitionEntries + 77;
// More than twice the cache of any GPU so far.
constexpr int64_t kManyBins = 40'000'000;

TEST(CudaStrategyTest, FollowsTheCellsAndTheBatch) {
  const cuda::Gpu gpu = {.multiprocessors = 132, .shared_bytes = 232'448, .cache_bytes = 50 << 20};
  const auto work = [](uint64_t cells, uint64_t entries, bool counts = false) {
    return cuda::Workload{Storage::kWeight, {0, cells}, entries, counts};
  };
  EXPECT_EQ(PlanCopies(gpu, work(102, kLargeBatch)).copies, 64);
  EXPECT_EQ(PlanCopies(gpu, work(102, 100)).copies, 0);
  EXPECT_EQ(PlanCopies(gpu, work(10'002, kLargeBatch)).copies, 1);
  EXPECT_EQ(PlanCopies(gpu, work(30'000, kLargeBatch)).copies, 0);
  EXPECT_TRUE(PlanCopies(gpu, work(30'000, kLargeBatch, /*counts=*/true)).counts);
  constexpr uint64_t kHugeBatch = 1 << 28;
  EXPECT_EQ(PlanBuckets(gpu, work(1'000'002, kHugeBatch, /*counts=*/true)).places(), 31'252);
  EXPECT_EQ(PlanBuckets(gpu, work(7'000'000, kHugeBatch, /*counts=*/true)).count(), 128);
  EXPECT_EQ(PlanBuckets(gpu, work(8'000'000, kHugeBatch, /*counts=*/true)).cells, 0);
  EXPECT_EQ(PlanBuckets(gpu, work(1'000'002, kLargeBatch, /*counts=*/true)).cells, 0);
  EXPECT_EQ(PlanBuckets(gpu, work(1'000'002, kHugeBatch)).cells, 0);
  EXPECT_TRUE(PartitionPays(gpu, work(kManyBins, kLargeBatch), kManyBins * 8));
  EXPECT_FALSE(PartitionPays(gpu, work(kManyBins, 1000), kManyBins * 8));
  EXPECT_FALSE(PartitionPays(gpu, work(kManyBins, kLargeBatch), 1 << 20));
}

TEST(CudaStrategyTest, FollowsTheGpu) {
  const auto gpu_of = [](const GpuLimits& limits) {
    return cuda::Gpu{nullptr, limits.multiprocessors, limits.shared_bytes, limits.cache_bytes};
  };
  const cuda::Gpu t4 = gpu_of(kT4);
  const cuda::Gpu l40s = gpu_of(kL40s);
  const auto work = [](uint64_t cells, Storage storage = Storage::kWeight, bool counts = false) {
    return cuda::Workload{storage, {0, cells}, uint64_t{1} << 28, counts};
  };
  EXPECT_EQ(PlanCopies(t4, work(102)).copies, 32);
  EXPECT_EQ(PlanCopies(t4, work(5000)).copies, 0);
  EXPECT_EQ(PlanCopies(l40s, work(5000)).copies, 1);
  EXPECT_TRUE(PartitionPays(t4, work(1'000'000), 16'000'000));
  EXPECT_FALSE(PartitionPays(l40s, work(10'000'000), 160'000'000));
  EXPECT_EQ(PartitionPasses(t4, uint64_t{1} << 30), 2);
  EXPECT_EQ(PartitionPasses(l40s, uint64_t{10} << 30), 1);
  for (const cuda::Gpu& gpu : {t4, l40s}) {
    for (uint64_t cells = 1; cells < 100'000'000; cells += cells / 8 + 1) {
      EXPECT_LE(PlanCopies(gpu, work(cells, Storage::kWeightedMean)).bytes, gpu.shared_bytes);
      EXPECT_LE(PlanSlabs(gpu, work(cells, Storage::kFixedWeight)).bytes, gpu.shared_bytes);
      const cuda::Buckets buckets = PlanBuckets(gpu, work(cells, Storage::kDouble, true));
      EXPECT_LE(buckets.cells == 0 ? 0 : buckets.places() * sizeof(uint32_t), gpu.shared_bytes);
    }
  }
}

TEST_F(CudaTest, MixesHostAndDeviceColumns) {
  for (const Storage storage : kStorages) {
    for (const size_t width : {1, 7}) {
      const auto layout = MakeLayout({Axis::IntCategory("", {}, /*growth=*/true), UnitBins(20),
                                      Axis::Variable("", {0, 1, 5}), Axis::Integer("", -2, 3)},
                                     storage);
      Events events = input_.MakeEvents(*layout, 50'001);
      Numbers bases;
      for (size_t i = 0; i < 2 * width; ++i) bases.push_back(i * layout->cells_per_block());
      events.width = width;
      events.bases = bases;
      events.group = input_.Uniform(ColumnType::kUint32, events.rows, 0, 2, 1);
      events.weight = input_.Weights(storage, events.rows * width, ColumnType::kFloat32);
      Reference reference(*layout);
      reference.Fill(events);

      for (Column* column :
           {&events.coordinates[0], &events.coordinates[2], &events.weight, &events.sample}) {
        *column = OnDevice(*column);
      }
      ASSERT_OK_AND_ASSIGN(const auto store, backend_->NewStore(layout));
      ASSERT_OK(store->Reserve(reference.Tiles()));
      ASSERT_OK(store->Fill(events));
      EXPECT_OK(Compare(*store, *layout, reference)) << StorageName(storage) << " x " << width;
    }
  }
}

TEST_F(CudaTest, BinsAndFetchesADeviceColumn) {
  const std::vector<float> x = {-1, 0, 2.5, 10};
  const Column column = OnDevice(x);
  Numbers offsets(x.size());
  ASSERT_OK(backend_->Bin(*MakeLayout({UnitBins(10)}, Storage::kDouble),
                          {.rows = x.size(), .coordinates = {column}}, offsets));
  EXPECT_EQ(offsets, (Numbers{0, 1, 3, 11}));
  std::vector<float> copy(x.size());
  ASSERT_OK(backend_->Fetch(column, copy.data()));
  EXPECT_EQ(copy, x);
}

// A thread that is unsure of one row bins all of its rows exactly, so neighbours are alike here.
TEST_F(CudaTest, BinsByTheRuleAtEveryDistanceFromAnEdge) {
  for (const int64_t bins : std::initializer_list<int64_t>{
           100, 2'000'000'011, 3'000'000'019, UINT32_MAX - 2, UINT32_MAX, 5'000'000'029}) {
    for (const bool flow : {true, false}) {
      Axis axis = Axis::Regular("", bins, 0.7, flow ? 13.1 : -2.9);
      axis.underflow = axis.overflow = flow;
      const auto layout = MakeLayout({axis}, Storage::kDouble);
      const double width = (axis.stop - axis.start) / static_cast<double>(bins);
      std::vector<double> x;
      for (int step = -24; step <= 24; ++step) {
        for (const int64_t edge :
             {int64_t{0}, bins / 3, int64_t{INT32_MAX}, int64_t{UINT32_MAX}, bins}) {
          for (int64_t i = edge - 512; i < edge + 512; ++i) {
            x.push_back(axis.Edge(i) + width * (step == 24 ? 0.5 : step * 0x1p-21));
          }
        }
      }
      const Events events = {.rows = x.size(), .coordinates = {x}};
      Numbers offsets(x.size());
      ASSERT_OK(backend_->Bin(*layout, events, offsets));
      for (size_t row = 0; row < x.size(); ++row) {
        ASSERT_EQ(offsets[row], ExpectedOffset(*layout, events, row)) << bins << " bins, " << row;
      }
    }
  }
}

TEST_F(CudaTest, FillsBehindTheDefaultStreamWithoutWaitingAndHoldsTheOwner) {
  CheckedStore cells(*backend_, {UnitBins(10)}, Storage::kInt64);
  ASSERT_OK(cells.ReserveBlocks());
  const Column x = OnDevice(std::vector<double>(10, 5.5));
  Events events = {.rows = x.size, .coordinates = {x}, .bases = kBlockZero};
  ASSERT_OK(cells.store().Fill(events));  // Loading a kernel can wait for the device.
  ASSERT_OK(backend_->Synchronize());

  std::atomic<bool> go = false;
  const auto block = [](void* flag) {
    while (!*static_cast<std::atomic<bool>*>(flag)) std::this_thread::yield();
  };
  std::weak_ptr<const void> owner = events.owner = std::make_shared<int>();
  {
    const absl::Cleanup release = [&] { go = true; };
    ASSERT_EQ(cudaLaunchHostFunc(nullptr, block, &go), cudaSuccess);
    ASSERT_EQ(cudaMemsetAsync(const_cast<void*>(x.data), 0, x.bytes(), nullptr), cudaSuccess);
    EXPECT_OK(cells.store().Fill(events));
    events.owner = nullptr;
    EXPECT_OK(cells.store().Reserve({}));
    EXPECT_FALSE(owner.expired());
  }
  ASSERT_OK(backend_->Synchronize());
  EXPECT_TRUE(owner.expired());
  ASSERT_OK_AND_ASSIGN(const auto words, ReadAll(cells.store().Gather(kBlockZero)));
  EXPECT_EQ(words[6], 10);
  EXPECT_EQ(words[1], 10);
}

TEST_F(CudaTest, HasDoneWithPinnedArraysWhenAFillReturns) {
  constexpr size_t kRows = 1'500'000;  // Two chunks.
  ASSERT_OK_AND_ASSIGN(const auto pinned, cuda::NewPinnedBuffer(kRows * sizeof(double)));
  CheckedStore cells(*backend_, {UnitBins(100)}, Storage::kWeight);
  Events events = input_.MakeEvents(cells.layout(), kRows);
  std::memcpy(pinned.get(), events.weight.data, events.weight.bytes());
  events.weight.data = pinned.get();
  ASSERT_OK(cells.Fill(events));
  std::memset(pinned.get(), 0xff, events.weight.bytes());
  EXPECT_OK(cells.CheckTiles());
}

TEST_F(CudaTest, CopiesALargePageableArrayInParts) {
  CheckedStore cells(*backend_, {UnitBins(100)}, Storage::kWeight);
  for (const size_t parts : {2, 3, 9}) {
    const size_t rows = parts * cuda::tuning::kMinCopyPartBytes / sizeof(double) + 1;
    ASSERT_OK(cells.Fill(input_.MakeEvents(cells.layout(), rows)));
  }
  EXPECT_OK(cells.CheckTiles());
}

// The sizes take a copy for each lane, fewer copies, and global atomics.
TEST_F(CudaTest, SumsHotBins) {
  for (const Storage storage : kStorages) {
    for (const int64_t bins : {20, 2000, 100'000}) {
      CheckedStore cells(*backend_, {UnitBins(bins)}, storage);
      ASSERT_OK(cells.ReserveBlocks());
      for (const double hot_bins : {1, 3, 20}) {
        Events events = input_.MakeEvents(cells.layout(), 70'001);
        events.coordinates = {input_.Uniform(ColumnType::kFloat64, events.rows, 0, hot_bins)};
        ASSERT_OK(cells.Fill(events));
      }
      EXPECT_OK(cells.CheckTiles()) << StorageName(storage) << ", " << bins << " bins";
    }
  }
}

TEST_F(CudaTest, KeepsExtremeWeightsApart) {
  using Limits = std::numeric_limits<double>;
  const std::vector<double> kinds = {1e20, 1e-20, Limits::infinity(), Limits::quiet_NaN()};
  std::vector<double> x(kLargeBatch / 4 * 4);
  std::vector<double> weights(x.size());
  for (size_t i = 0; i < x.size(); ++i) {
    x[i] = static_cast<double>(i % 4) + 0.5;
    weights[i] = kinds[i % 4];
  }
  const double each = static_cast<double>(x.size()) / 4;
  for (const int64_t bins : {int64_t{10}, int64_t{100'000}, kManyBins}) {
    CheckedStore cells(*backend_, {UnitBins(bins)}, Storage::kWeight);
    ASSERT_OK(cells.ReserveBlocks());
    ASSERT_OK(cells.store().Fill({.rows = x.size(),
                                  .coordinates = {OnDevice(x)},
                                  .bases = kBlockZero,
                                  .weight = OnDevice(weights)}));
    ASSERT_OK_AND_ASSIGN(const auto words, ReadAll(cells.store().Gather(kBlockZero)));
    EXPECT_NEAR(AsDouble(words[2]) / each, 1e20, 1e10);
    EXPECT_NEAR(AsDouble(words[4]) / each, 1e-20, 1e-30);
    EXPECT_NEAR(AsDouble(words[5]) / each, 1e-40, 1e-50);
    EXPECT_EQ(AsDouble(words[6]), Limits::infinity());
    EXPECT_TRUE(std::isnan(AsDouble(words[8])));
    EXPECT_EQ(words[10], 0);
  }
}

TEST_F(CudaTest, PartitionsFillsAndEntries) {
  for (const Storage storage : {Storage::kDouble, Storage::kInt64, Storage::kWeight}) {
    Axis axis = UnitBins(kManyBins);
    axis.underflow = false;
    const auto layout = MakeLayout({axis}, storage);
    ASSERT_OK_AND_ASSIGN(const auto store, backend_->NewStore(layout));
    ASSERT_OK(store->Reserve(FirstTiles(*layout, kManyBins + 1)));
    Reference reference(*layout);
    // Few bins, to keep the reference small, in many ranges. Some rows are dropped.
    constexpr size_t kRows = 6 * kLargeBatch;
    const Column x = input_.Uniform(ColumnType::kFloat64, kRows, -1e6, kManyBins, 1 << 18);
    for (const Column& weight : {Column(), Column(3), input_.Weights(storage, kRows),
                                 input_.Weights(storage, kRows, ColumnType::kFloat32)}) {
      reference.Fill({.rows = kRows, .coordinates = {x}, .bases = kBlockZero, .weight = weight});
      ASSERT_OK(store->Fill({.rows = kRows,
                             .coordinates = {OnDevice(x)},
                             .bases = kBlockZero,
                             .weight = OnDevice(weight)}));
    }
    const Entries entries = {input_.Uniform(ColumnType::kUint32, kRows, 0, kManyBins, 1 << 18),
                             input_.Weights(storage, kRows)};
    reference.Scatter(entries);
    ASSERT_OK(store->Scatter(entries));
    EXPECT_OK(Compare(*store, *layout, reference)) << StorageName(storage);
  }
}

TEST_F(CudaTest, PartitionsSparseTilesAndReportsAMissingOne) {
  CheckedStore cells(*backend_, {UnitBins(1'000'000'000'000)}, Storage::kWeight);
  Numbers places;
  for (int call = 0; call < 10; ++call) {
    for (int i = 0; i < 400; ++i) places.push_back(input_.Below(1'000'000'000'000));
    ASSERT_OK(cells.Scatter({.cells = places}));
  }
  Numbers many(kLargeBatch);
  for (uint64_t& cell : many) cell = places[input_.Below(places.size())];
  ASSERT_OK(
      cells.Scatter({many, input_.Weights(Storage::kWeight, many.size(), ColumnType::kFloat32)}));
  EXPECT_OK(cells.CheckTiles());
  many.back() = 0;
  ASSERT_OK(cells.store().Scatter({.cells = many}));
  EXPECT_THAT(cells.store().Gather({}), FailsWith(absl::StatusCode::kInternal, "not reserved"));
}

TEST_F(CudaTest, FillsAndProjectsMoreThanTwoToThe32ResidentCells) {
  ASSERT_OK_AND_ASSIGN(backend_, OpenBackend({.cuda = true}));
  CheckedStore cells(*backend_, {UnitBins(66'000), UnitBins(66'000)}, Storage::kDouble);
  const uint64_t count = cells.layout().cells_per_block();
  if (backend_->memory_budget() < 9 * count) GTEST_SKIP() << "this needs 40 GB on the GPU";
  ASSERT_OK(cells.store().Reserve(FirstTiles(cells.layout(), count)));
  Numbers many(kLargeBatch);
  for (uint64_t& cell : many) cell = count - 1 - input_.Below(1000) * (count / 1000);
  ASSERT_OK(cells.Scatter({.cells = many}));
  ASSERT_OK(
      cells.Scatter({many, input_.Weights(Storage::kDouble, many.size(), ColumnType::kFloat32)}));
  ASSERT_OK(cells.Fill({.rows = 1, .coordinates = {1e9, 1e9}, .bases = kBlockZero}));
  EXPECT_OK(cells.CheckTiles());
  const binfleet::Run all = {0, 66'002};
  EXPECT_OK(cells.CheckProjection({{{all.count, 1}, {all.count, 0}}, {0}}, {&all, 1}));
  EXPECT_OK(cells.CheckProjection({{{all.count, 0}, {all.count, 1}}, {0}}, {&all, 1}));
}

TEST_F(CudaTest, ClaimsItsBudgetAtOnce) {
  constexpr uint64_t kBudget = 512 << 20;
  ASSERT_OK_AND_ASSIGN(
      backend_, OpenBackend({.cuda = true}, {.memory_bytes = kBudget, .claim_memory = true}));
  CheckedStore cells(*backend_, {UnitBins(kBudget / sizeof(Word) - 2)}, Storage::kDouble);
  EXPECT_OK(cells.ReserveBlocks());
  EXPECT_THAT(OpenBackend({.cuda = true}, {.memory_bytes = kBudget << 20, .claim_memory = true}),
              FailsWith(absl::StatusCode::kResourceExhausted, "cannot claim"));
}

TEST(CudaOpenTest, NamesTheGpuThatIsMissing) {
  EXPECT_THAT(OpenBackend({.cuda = true, .ordinal = 99}),
              FailsWith(absl::StatusCode::kFailedPrecondition, "cuda:99"));
}

}  // namespace
}  // namespace binfleet
