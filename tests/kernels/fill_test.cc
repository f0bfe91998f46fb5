// Seeded random events, entries and sums, at the sizes that reach each strategy of a backend.
#include <vector>

#include "tests/kernels/backend_test.h"

namespace binfleet {
namespace {

Axis WithoutFlow(Axis axis) {
  axis.underflow = axis.overflow = false;
  return axis;
}

Axis Growing() { return Axis::StrCategory("", {}, /*growth=*/true); }

// A weighted fill, one with a scalar weight and one with none.
void CheckFills(CheckedStore& cells, Events events) {
  SCOPED_TRACE(testing::Message() << StorageName(cells.layout().storage()) << ", " << events.rows
                                  << " rows, " << cells.layout().cells_per_block() << " cells");
  for (const Column& weight : {events.weight, Column(3), Column()}) {
    events.weight = weight;
    ASSERT_OK(cells.Fill(events));
  }
  EXPECT_OK(cells.CheckTiles());
}

TEST_P(BackendTest, FillsBatchesOfAnyLength) {
  for (const Storage storage : kStorages) {
    CheckedStore cells(*backend_, {Bins(25)}, storage);
    for (const size_t rows : {0, 1, 2, 7, 31, 33, 1023, 1025, 4097, 140'001}) {
      CheckFills(cells, input_.MakeEvents(cells.layout(), rows));
    }
  }
}

TEST_P(BackendTest, FillsTenThousandCells) {
  for (const Storage storage : kStorages) {
    CheckedStore cells(*backend_, {Bins(10'000)}, storage);
    ASSERT_OK(cells.ReserveBlocks());
    CheckFills(cells, input_.MakeEvents(cells.layout(), 200'003));
  }
}

TEST_P(BackendTest, FillsAMillionCells) {
  for (const Storage storage : kStorages) {
    CheckedStore cells(*backend_, {Bins(100), WithoutFlow(Bins(100)), Bins(100)}, storage);
    ASSERT_OK(cells.ReserveBlocks());
    CheckFills(cells, input_.MakeEvents(cells.layout(), 150'001));
  }
}

TEST_P(BackendTest, FillsMillionsOfRowsIntoThirtyMillionCells) {
  CheckedStore cells(*backend_, {Bins(30'000'000)}, Storage::kWeight);
  ASSERT_OK(cells.ReserveBlocks());
  ASSERT_OK(cells.Fill(input_.MakeEvents(cells.layout(), 2'200'001)));
  EXPECT_OK(cells.CheckTiles());
}

TEST_P(BackendTest, FillsMillionsOfRowsIntoFewCells) {
  CheckedStore cells(*backend_, {Bins(100)}, Storage::kWeight);
  Events events = input_.MakeEvents(cells.layout(), 3'000'001);
  ASSERT_OK(cells.Fill(events));
  events.weight = {};
  ASSERT_OK(cells.Fill(events));
  EXPECT_OK(cells.CheckTiles());
}

TEST_P(BackendTest, FillsOneHotBin) {
  for (const Storage storage : kStorages) {
    for (const int64_t bins : {100, 300'000}) {
      CheckedStore cells(*backend_, {Bins(bins)}, storage);
      ASSERT_OK(cells.ReserveBlocks());
      Events events = input_.MakeEvents(cells.layout(), 100'000);
      events.coordinates[0] = input_.Uniform(ColumnType::kFloat64, events.rows, 1, 1);
      CheckFills(cells, events);
    }
  }
}

TEST_P(BackendTest, FillsAFewTilesOfATrillionCells) {
  for (const Storage storage : kStorages) {
    CheckedStore cells(*backend_, {Bins(1'000'000), Bins(1'000'000)}, storage);
    for (const double x : {-3.0, 0.1, 2.99999}) {
      Events events = input_.MakeEvents(cells.layout(), 70'000);
      events.coordinates = {input_.Uniform(ColumnType::kFloat64, events.rows, x, x + 2e-5),
                            input_.Uniform(ColumnType::kFloat64, events.rows, 2.95, 3.01)};
      ASSERT_OK(cells.Fill(events));
    }
    EXPECT_OK(cells.CheckTiles()) << StorageName(storage);
  }
}

TEST_P(BackendTest, FillsMixedAxesWithScalarsInAnyPosition) {
  Axis variable = Axis::Variable("", {0, 1, 2.5, 7});
  variable.nanflow = true;
  Axis angle = Bins(6);
  angle.circular = true;
  for (const Storage storage : kStorages) {
    CheckedStore cells(*backend_,
                       {WithoutFlow(Bins(5)), variable, Axis::Integer("", -2, 3), angle,
                        Axis::Boolean(""), WithoutFlow(Axis::IntCategory("", {2, 0, 1}))},
                       storage);
    const Events arrays = input_.MakeEvents(cells.layout(), 3001);
    for (const int scalars : {0, 1, 2, 4, 8, 16, 32, 21, 63}) {
      Events events = arrays;
      for (size_t axis = 0; axis < events.coordinates.size(); ++axis) {
        if ((scalars >> axis & 1) != 0) events.coordinates[axis] = 1;
      }
      if (scalars == 21 && IsMean(storage)) events.sample = 2.5;
      ASSERT_OK(cells.Fill(events));
    }
    Events dropped = arrays;
    dropped.coordinates[0] = 99.0;
    CheckFills(cells, dropped);
  }
}

TEST_P(BackendTest, FillsNoAxesAndTheMostAxes) {
  std::vector<Axis> most(32, WithoutFlow(Axis::Integer("", 0, 1)));
  most.front() = most[17] = most.back() = Bins(4);
  for (Axis& axis : most) axis.circular = true;
  for (const std::vector<Axis>& axes : {std::vector<Axis>(), most}) {
    CheckedStore cells(*backend_, axes, Storage::kWeight);
    CheckFills(cells, input_.MakeEvents(cells.layout(), 2000));
  }
}

TEST_P(BackendTest, ReadsEveryColumnTypeAtAnyAlignment) {
  for (const Storage storage : {Storage::kInt64, Storage::kWeight, Storage::kWeightedMean}) {
    CheckedStore cells(*backend_, {Axis::Regular("", 9, -50, 100), Axis::Integer("", -5, 9)},
                       storage);
    for (int number = 1; number <= static_cast<int>(ColumnType::kUint8); ++number) {
      const auto type = static_cast<ColumnType>(number);
      const double low = type >= ColumnType::kUint64 ? 0 : -100;
      Events events = input_.MakeEvents(cells.layout(), 1500);
      events.coordinates[0] = input_.Uniform(type, events.rows, low, low + 220, 1);
      if (!events.coordinates[0].is_float()) {
        events.coordinates[1] = input_.Uniform(type, events.rows, low / 10, 12, 1);
      }
      events.weight = input_.Uniform(type, events.rows, low, low + 220, 1);
      if (IsMean(storage)) events.sample = input_.Uniform(type, events.rows, low, low + 220, 1);
      ASSERT_OK(cells.Fill(events.Slice(1, events.rows - 1)));
      EXPECT_OK(cells.CheckTiles()) << StorageName(storage) << ", type " << number;
    }
  }
}

TEST_P(BackendTest, FillsGroupsIntoTheirBlocks) {
  for (const Storage storage : kStorages) {
    for (const uint64_t spacing : {1, 20'000}) {
      CheckedStore cells(*backend_, {Growing(), WithoutFlow(Bins(27))}, storage);
      std::vector<uint64_t> bases(300);
      for (uint64_t& base : bases) base = input_.Below(400) * spacing * 27;
      bases[7] = kDropped;
      if (spacing == 1) {
        ASSERT_OK(cells.ReserveBlocks(400));
      }
      Events events = input_.MakeEvents(cells.layout(), 100'000);
      events.bases = bases;
      events.group = input_.Uniform(ColumnType::kUint32, events.rows, 0, 300, 1);
      CheckFills(cells, events);
    }
  }
}

struct Spread {
  int64_t bins;  // Of the axis that is binned.
  size_t width;
  size_t rows;
  bool last = true;  // The weights spread along the last axis, so their cells are consecutive.
  bool flat = true;
  bool drops = false;
};

void CheckSpread(Backend& backend, RandomInput& input, Storage storage, const Spread& spread) {
  constexpr size_t kGroups = 3;
  const size_t position = spread.last ? 1 : 0;
  std::vector<Axis> axes = {WithoutFlow(Bins(spread.bins)), Growing()};
  axes.insert(axes.begin() + static_cast<int>(position),
              Axis::Integer("", 0, static_cast<int64_t>(spread.width)));
  CheckedStore cells(backend, axes, storage);
  if (spread.flat) {
    ASSERT_OK(cells.ReserveBlocks(kGroups));
  }
  std::vector<uint64_t> bases;
  for (size_t i = 0; i < kGroups * spread.width; ++i) {
    const uint64_t block = i / spread.width * (spread.flat ? 1 : 1000);
    bases.push_back(block * cells.layout().cells_per_block() +
                    (1 + i % spread.width) * cells.layout().binners()[position].stride);
  }
  if (spread.drops) bases[1] = kDropped;
  Events events = input.MakeEvents(cells.layout(), spread.rows);
  events.width = spread.width;
  events.coordinates[position] = {};
  events.bases = bases;
  events.weight = input.Weights(storage, spread.rows * spread.width);
  ASSERT_OK(cells.Fill(events));
  events.group = input.Uniform(ColumnType::kUint32, events.rows, 0, kGroups, 1);
  events.weight = input.Weights(storage, spread.rows * spread.width, ColumnType::kFloat32);
  ASSERT_OK(cells.Fill(events));
  EXPECT_OK(cells.CheckTiles());
}

TEST_P(BackendTest, FillsWeightVectors) {
  for (const Storage storage : kStorages) {
    for (const Spread& spread : {Spread{.bins = 10, .width = 2, .rows = 3000},
                                 Spread{.bins = 10, .width = 101, .rows = 1000},
                                 Spread{.bins = 600, .width = 101, .rows = 1000},
                                 Spread{.bins = 40, .width = 276, .rows = 300, .flat = false},
                                 Spread{.bins = 600, .width = 33, .rows = 3000, .last = false},
                                 Spread{.bins = 10, .width = 9, .rows = 500, .drops = true},
                                 Spread{.bins = 3, .width = 5000, .rows = 15},
                                 Spread{.bins = 3, .width = 70'000, .rows = 1, .last = false}}) {
      SCOPED_TRACE(testing::Message()
                   << StorageName(storage) << ", " << spread.bins << " x " << spread.width);
      CheckSpread(*backend_, input_, storage, spread);
    }
  }
}

TEST_P(BackendTest, BinsLargeBatches) {
  const auto layout =
      MakeLayout({Bins(1'000'000), WithoutFlow(Bins(1'000'000)), Bins(3)}, Storage::kDouble);
  Events events = input_.MakeEvents(*layout, 300'001);
  events.coordinates[2] = {};
  events.bases = {};
  std::vector<uint64_t> offsets(events.rows);
  ASSERT_OK(backend_->Bin(*layout, events, offsets));
  for (size_t row = 0; row < events.rows; ++row) {
    ASSERT_EQ(offsets[row], ExpectedOffset(*layout, events, row)) << row;
  }
  EXPECT_OK(backend_->Bin(*layout, events.Slice(0, 0), {}));
}

TEST_P(BackendTest, ScattersEntries) {
  struct Case {
    ColumnType type;
    double first;
    double cells;
    size_t rows;
  };
  for (const Storage storage : kStorages) {
    for (const auto [type, first, count, rows] :
         {Case{ColumnType::kUint32, 0, 100, 0}, Case{ColumnType::kUint32, 0, 100, 1},
          Case{ColumnType::kUint32, 0, 1e4, 100'000}, Case{ColumnType::kUint64, 0, 3e5, 100'000},
          Case{ColumnType::kUint32, 0x1p32 - 1e4, 1e4, 5000},
          Case{ColumnType::kUint64, 0x1p32 - 1e4, 3e4, 70'000},
          Case{ColumnType::kUint64, 1e12 - 1, 1, 70'000}}) {
      CheckedStore cells(*backend_, {Bins(1'000'000'000'000)}, storage);
      Entries entries = {.cells = input_.Uniform(type, rows, first, first + count - 0.5, 1),
                         .sample = input_.Samples(storage, rows)};
      for (const Column& weight :
           {input_.Weights(storage, rows, ColumnType::kFloat32), Column(2.0), Column()}) {
        entries.weight = weight;
        ASSERT_OK(cells.Scatter(entries));
      }
      EXPECT_OK(cells.CheckTiles()) << StorageName(storage) << ", cells from " << first;
    }
  }
}

TEST_P(BackendTest, AddsRunsThatOverlapAndCrossTiles) {
  for (const Storage storage : kStorages) {
    CheckedStore cells(*backend_, {Bins(1'000'000'000'000)}, storage);
    std::vector<binfleet::Run> runs = {
        {0, 1}, {5, 0}, {4000, 100'000}, {(uint64_t{1} << 32) - 3, 7}, {999'999'999'990, 12}};
    for (int i = 0; i < 500; ++i) runs.push_back({input_.Below(9000), input_.Below(40)});
    size_t count = 0;
    for (const binfleet::Run& run : runs) count += run.count;
    for (int round = 0; round < 2; ++round) {
      ASSERT_OK(cells.Add({runs, input_.Cells(storage, count)}));
    }
    ASSERT_OK(cells.Add({}));
    EXPECT_OK(cells.CheckTiles()) << StorageName(storage);
  }
}

}  // namespace
}  // namespace binfleet
