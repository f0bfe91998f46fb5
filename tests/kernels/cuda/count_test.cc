// The kernels that count along one axis, and through buckets.
#include <cmath>
#include <limits>
#include <vector>

#include "kernels/cuda/tuning.h"
#include "tests/kernels/cuda/cuda_test.h"

namespace binfleet {
namespace {

constexpr size_t kBucketBatch = cuda::tuning::kMinBucketEntries + 77;

// Each edge, an ulp to each side of it, and what is not finite. Each stands among values that are
// clear of any edge, so that nothing else can send it to the exact rule.
template <typename Real>
std::vector<Real> LoneEdgeValues(const Axis& axis, size_t spacing) {
  using Limits = std::numeric_limits<Real>;
  std::vector<Real> centres = {0, Limits::max(), Limits::lowest(), Limits::quiet_NaN()};
  for (int64_t i = 0; i < axis.size(); i += 1 + axis.size() / 1001) {
    centres.push_back(static_cast<Real>(axis.Edge(i)));
  }
  centres.push_back(static_cast<Real>(axis.Edge(axis.size())));
  std::vector<Real> values;
  for (const Real x : centres) {
    for (const Real towards : {-Limits::infinity(), x, Limits::infinity()}) {
      values.push_back(std::nextafter(x, towards));
      values.insert(values.end(), spacing, static_cast<Real>((axis.Edge(0) + axis.Edge(1)) / 2));
    }
  }
  return values;
}

class CudaCountTest : public CudaTest {
 protected:
  // The slices start and end at every place within a vector.
  template <typename Real>
  void CheckAlongAxis(const Axis& axis, Storage storage) {
    const std::vector<Real> values = LoneEdgeValues<Real>(axis, 12);
    ASSERT_GE(values.size(), (axis.size() + 3) * cuda::tuning::kMinEntriesPerPrivateCell);
    const Column on_device = OnDevice(values);
    const auto layout = MakeLayout({axis}, storage);
    ASSERT_OK_AND_ASSIGN(const auto store, backend_->NewStore(layout));
    ASSERT_OK(store->Reserve(FirstTiles(*layout, layout->cells_per_block())));
    Reference reference(*layout);
    for (size_t skip = 0; skip < 4; ++skip) {
      const size_t rows = values.size() - 2 * skip;
      reference.Fill(
          {.rows = rows, .coordinates = {Column(values).Slice(skip, rows)}, .bases = kBlockZero});
      ASSERT_OK(store->Fill(
          {.rows = rows, .coordinates = {on_device.Slice(skip, rows)}, .bases = kBlockZero}));
    }
    EXPECT_OK(Compare(*store, *layout, reference)) << sizeof(Real) << "-byte values";
  }

  // Gives both the events `repeats` times over: the store in one fill, from the device.
  absl::Status Count(CellStore& store, Reference& reference, Events events, size_t repeats = 1) {
    for (size_t i = 0; i < repeats; ++i) reference.Fill(events);
    for (Column& column : events.coordinates) {
      const auto* bytes = static_cast<const char*>(column.data);
      std::vector<char> all;
      for (size_t i = 0; i < repeats; ++i) all.insert(all.end(), bytes, bytes + column.bytes());
      column = OnDevice({column.type, all.data(), column.size * repeats});
    }
    events.rows *= repeats;
    return store.Fill(events);
  }
};

TEST_F(CudaCountTest, CountsAlongAnAxisByTheRuleAtEveryEdge) {
  for (Axis axis : {Axis::Regular("", 100, -3, 3), Axis::Regular("", 1, 0, 1),
                    Axis::Regular("", 10, 0.1, -1), Axis::Regular("", 999, 1e4, 1e4 + 7)}) {
    for (int options = 0; options < 8; ++options) {
      SCOPED_TRACE(testing::Message() << axis.size() << " bins, options " << options);
      axis.underflow = (options & 1) != 0;
      axis.overflow = (options & 2) != 0;
      axis.nanflow = (options & 4) != 0;
      if (!Axis(axis).Normalize().ok()) continue;
      CheckAlongAxis<float>(axis, kStorages[options % 3]);
      CheckAlongAxis<double>(axis, kStorages[options % 3]);
    }
  }
}

// The values are spread evenly, beside edges, and so narrowly that most find no slot.
TEST_F(CudaCountTest, CountsInBuckets) {
  Axis axis = Axis::Regular("", 300'001, -3, 3);
  axis.underflow = false;
  const std::vector<double> edges = LoneEdgeValues<double>(axis, 0);
  for (const Storage storage : {Storage::kDouble, Storage::kInt64, Storage::kWeight}) {
    const auto layout = MakeLayout({axis}, storage);
    ASSERT_OK_AND_ASSIGN(const auto store, backend_->NewStore(layout));
    ASSERT_OK(store->Reserve(FirstTiles(*layout, layout->cells_per_block())));
    Reference reference(*layout);
    for (const Column& x : {input_.Uniform(ColumnType::kFloat32, 500'009, -3.1, 3.1), Column(edges),
                            input_.Uniform(ColumnType::kFloat64, 1001, 0, 1e-4)}) {
      ASSERT_OK(Count(*store, reference, {.rows = x.size, .coordinates = {x}, .bases = kBlockZero},
                      kBucketBatch / x.size + 1));
    }
    EXPECT_OK(Compare(*store, *layout, reference)) << StorageName(storage);
  }
}

// The cells need the most buckets, and the entries more slots than the working memory holds.
TEST_F(CudaCountTest, CountsALaterBlockInBucketsAndInPieces) {
  const auto layout =
      MakeLayout({Axis::IntCategory("", {}, /*growth=*/true), UnitBins(2000), UnitBins(2200)},
                 Storage::kDouble);
  ASSERT_OK_AND_ASSIGN(const auto store, backend_->NewStore(layout));
  const uint64_t bases[] = {layout->cells_per_block()};
  ASSERT_OK(store->Reserve(kBlockZero));  // The other tiles go to the hash table.
  ASSERT_OK(store->Reserve(FirstTiles(*layout, 2 * bases[0])));
  Reference reference(*layout);
  constexpr size_t kRows = 100'003;
  const Column x = input_.Uniform(ColumnType::kFloat32, kRows, -10, 2010);
  const Column y = input_.Uniform(ColumnType::kFloat32, kRows, -10, 2210);
  ASSERT_OK(Count(*store, reference, {.rows = kRows, .coordinates = {x, y}, .bases = bases}, 360));
  EXPECT_OK(Compare(*store, *layout, reference));
}

TEST_F(CudaCountTest, BucketsReportAMissingTile) {
  const auto layout = MakeLayout({UnitBins(300'000)}, Storage::kInt64);
  ASSERT_OK_AND_ASSIGN(const auto store, backend_->NewStore(layout));
  ASSERT_OK(store->Reserve(std::vector<uint64_t>{0, 250'000 / layout->tile_cells()}));
  std::vector<float> x(kBucketBatch, 0.5);
  // The first lies between the tiles, and the second beyond them.
  for (const float stray : {100'000.5F, 290'000.5F}) {
    x.front() = stray;
    ASSERT_OK(store->Fill({.rows = x.size(), .coordinates = {OnDevice(x)}, .bases = kBlockZero}));
    EXPECT_THAT(store->Gather({}), FailsWith(absl::StatusCode::kInternal, "not reserved"));
  }
}

}  // namespace
}  // namespace binfleet
