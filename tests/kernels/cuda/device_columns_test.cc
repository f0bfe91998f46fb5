// Labels and weights that are checked on the device, and weight vectors that are summed there.
#include <cmath>
#include <limits>
#include <numeric>

#include "kernels/cuda/strategy.h"
#include "kernels/cuda/tuning.h"
#include "tests/kernels/cuda/cuda_test.h"

namespace binfleet {
namespace {

Axis Growing(Axis axis) {
  axis.growth = true;
  return axis;
}

Axis Labels() { return Axis::IntCategory("", {}, /*growth=*/true); }

class DeviceColumnsTest : public CudaTest {
 protected:
  // The host is the reference. Returns whether the groups were left on the device.
  bool ResolvesAlike(std::vector<Axis> axes, const Fill& fill, Storage storage = Storage::kDouble) {
    const auto layout = MakeLayout(std::move(axes), storage);
    Fill moved = fill;
    for (Coordinate& one : moved.coordinates) {
      if (!one.each) one.values = OnDevice(one.values);
    }
    moved.weight = OnDevice(fill.weight);
    const auto expected = ResolvedFill::Create(*layout, fill);
    const auto found = backend_->Resolve(*layout, moved, /*stays_on_device=*/true);
    EXPECT_EQ(found.status(), expected.status());
    if (!found.ok() || !expected.ok()) return false;
    EXPECT_EQ(found->magnitude(), expected->magnitude());
    EXPECT_TRUE(found->blocks() == expected->blocks());
    EXPECT_TRUE(BasesOfEntries(found->events()) == BasesOfEntries(expected->events()));
    return found->events().group.on_device;
  }

 private:
  std::vector<uint64_t> BasesOfEntries(Events events) {
    std::vector<uint32_t> groups(events.rows);
    EXPECT_OK(backend_->Fetch(events.group, groups.data()));
    events.group = groups;
    std::vector<uint64_t> cells(events.rows);
    events.ToCells(cells);
    return cells;
  }
};

// The counts of labels fit a block's table, crowd it, and overflow it.
TEST_F(DeviceColumnsTest, NumbersLabelsInTheOrderOfFirstSight) {
  for (const size_t rows : {2, 8193, 1'500'001}) {
    for (const double labels : {3, 1500, 100'000}) {
      for (const ColumnType type : {ColumnType::kInt64, ColumnType::kInt32, ColumnType::kUint32}) {
        const Column column = input_.Uniform(type, rows, 0, labels * 1000, 1000);
        EXPECT_TRUE(ResolvesAlike({Labels()}, {{column}}) || rows == 2) << rows << ", " << labels;
      }
    }
  }
  const std::vector<int64_t> extremes = {0, INT64_MIN, -1, INT64_MAX, 0, 1, INT64_MIN};
  EXPECT_TRUE(ResolvesAlike({Labels()}, {{extremes}}));
  EXPECT_FALSE(ResolvesAlike({Labels()}, {{std::vector<int8_t>(5000, -3)}}));
}

TEST_F(DeviceColumnsTest, CombinesGrowingAxesOfEveryKind) {
  constexpr size_t kRows = 200'003;
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Column drawn = input_.Uniform(ColumnType::kFloat64, kRows, -3, 4, 0.125);
  std::vector<double> x = {kInfinity, -0.0, -kInfinity, std::nan(""), 0.0};
  while (x.size() < kRows) x.push_back(drawn.At<double>(x.size()));
  const std::vector<std::string> names = {"a", "b", "a", "c"};
  const std::vector<int> spread = {4, 2, 4};
  const std::vector<int64_t> same(kRows, 5);
  const Fill fill = {
      {x, Column(7), input_.Uniform(ColumnType::kInt16, kRows, -2, 3, 1),
       Coordinate(names, input_.Uniform(ColumnType::kUint8, kRows, 0, 4, 1)), Each(spread), same},
      input_.Weights(Storage::kDouble, kRows * spread.size())};
  EXPECT_TRUE(ResolvesAlike(
      {Growing(Axis::Regular("", 3, 0, 0.9)), Labels(), Growing(Axis::Integer("", 0, 1)),
       Axis::StrCategory("", {}, /*growth=*/true), Labels(), Labels()},
      fill));
}

TEST_F(DeviceColumnsTest, RefusesWhatTheHostRefuses) {
  ResolvesAlike({Labels()}, {{std::vector<uint64_t>{1, UINT64_MAX - 1, 2, UINT64_MAX}}});
  ResolvesAlike({Growing(Axis::Integer("", 0, 1))}, {{std::vector<int>{1, 1 << 30, -(1 << 30)}}});
  ResolvesAlike({Growing(UnitBins(2))}, {{std::vector<double>{1, 1e300, -1e9}}});
  ResolvesAlike({Axis::StrCategory("", {}, /*growth=*/true)},
                {{Coordinate({"a"}, std::vector<int>{0, 3, 2})}});
  std::vector<int32_t> many(cuda::tuning::kMaxClasses + 100'000);
  std::iota(many.begin(), many.end(), 0);
  EXPECT_FALSE(ResolvesAlike({Labels()}, {{many}}));
}

TEST_F(DeviceColumnsTest, WeighsWholeWeights) {
  const auto layout = MakeLayout({UnitBins(2)}, Storage::kInt64);
  for (int number = 1; number <= static_cast<int>(ColumnType::kUint8); ++number) {
    const auto type = static_cast<ColumnType>(number);
    const double low = type >= ColumnType::kUint64 ? 0 : -100;
    const Column weight = input_.Uniform(type, 700'001, low, 100, 1);
    ASSERT_OK_AND_ASSIGN(const auto magnitude, backend_->Weigh(*layout, OnDevice(weight)));
    EXPECT_EQ(magnitude, WeightMagnitude(weight, weight.size).value());
  }
  const auto check = [&](const Column& weight) {
    ResolvesAlike({UnitBins(2)}, {{0.5}, weight}, Storage::kInt64);
  };
  for (const double bad : {0.5, 0x1p63, -0x1p63, std::nan(""), HUGE_VAL}) {
    check(std::vector<double>{1, bad, 1});
  }
  check(std::vector<int64_t>{INT64_MAX, 0});
  check(std::vector<int64_t>{INT64_MAX, -1});
  check(std::vector<int64_t>{INT64_MIN});
  check(std::vector<uint64_t>{UINT64_MAX, 1});
  // These add up to 2^64 and to 2^63, in different warps.
  check(std::vector<int64_t>(1 << 20, int64_t{1} << 44));
  check(std::vector<int64_t>(1 << 20, int64_t{1} << 43));
}

struct WeightVectors {
  Storage storage;
  int64_t width;
  int64_t bins;
  size_t groups;
  ColumnType type;
};

// Teams take the first four, if shared memory has room, and the others are sorted.
constexpr WeightVectors kWeightVectors[] = {
    {Storage::kWeight, 101, 2, 1, ColumnType::kFloat32},
    {Storage::kWeight, 8, 1, 3, ColumnType::kFloat64},
    {Storage::kDouble, 378, 4, 1, ColumnType::kFloat32},
    {Storage::kDouble, 33, 2, 2, ColumnType::kFloat64},
    {Storage::kWeight, 101, 900, 3, ColumnType::kFloat32},
    {Storage::kDouble, 8, 30'000, 2, ColumnType::kFloat64},
    {Storage::kWeight, 1001, 3, 1, ColumnType::kInt16},
    {Storage::kInt64, 101, 5, 2, ColumnType::kInt32},
    {Storage::kInt64, 9, 500, 1, ColumnType::kFloat32},
    {Storage::kMean, 101, 5, 2, ColumnType::kFloat32},
    {Storage::kWeightedMean, 16, 900, 1, ColumnType::kFloat64},
    {Storage::kFixedDouble, 101, 5, 1, ColumnType::kFloat32},
    {Storage::kFixedWeight, 40, 900, 2, ColumnType::kFloat64}};

TEST_F(DeviceColumnsTest, SumsWeightVectorsByBin) {
  const auto cpu = OpenBackend({}).value();
  for (const auto& [storage, width, bins, groups, type] : kWeightVectors) {
    SCOPED_TRACE(testing::Message() << StorageName(storage) << ", " << bins << " x " << width);
    Axis binned = Bins(bins);
    binned.overflow = false;
    const auto layout = MakeLayout(
        {Labels(), binned, Axis::Integer("", 0, width), Axis::Variable("", {0, 1, 5})}, storage);
    Events events = input_.MakeEvents(*layout, cuda::tuning::kMinSummedWeights / width + 77);
    ASSERT_TRUE(cuda::SummingRowsPays(events.rows, width, groups, (bins + 1) * 4));
    std::vector<uint64_t> bases(groups * width);
    for (size_t k = 0; k < bases.size(); ++k) {
      bases[k] = k / width * layout->cells_per_block() + k % width * layout->binners()[1].stride;
    }
    bases[3] = kDropped;
    events.coordinates[1] = {};
    events.width = width;
    events.bases = bases;
    if (groups > 1) {
      events.group =
          input_.Uniform(ColumnType::kUint32, events.rows, 0, static_cast<double>(groups), 1);
    }
    events.weight = input_.Weights(storage, events.rows * width, type);
    Events moved = events;
    for (Column* column : {&moved.weight, &moved.group}) *column = OnDevice(*column);
    const std::vector<uint64_t> tiles = FirstTiles(*layout, groups * layout->cells_per_block());
    const auto store = backend_->NewStore(layout).value();
    ASSERT_OK(store->Reserve(tiles));
    ASSERT_OK(store->Fill(moved));

    if (IsFixed(storage)) {
      const auto on_cpu = cpu->NewStore(layout).value();
      ASSERT_OK(on_cpu->Reserve(tiles));
      ASSERT_OK(on_cpu->Fill(events));
      EXPECT_TRUE(ReadAll(store->Gather(tiles)).value() == ReadAll(on_cpu->Gather(tiles)).value());
    } else {
      Reference reference(*layout);
      reference.Fill(events);
      EXPECT_OK(Compare(*store, *layout, reference));
    }
  }
}

}  // namespace
}  // namespace binfleet
