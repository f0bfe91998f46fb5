#include <vector>

#include "tests/kernels/backend_test.h"
#include "tests/projections.h"

namespace binfleet {
namespace {

// Keeps the fixed axes whose bits are set, in a result of one block. Returns its size.
uint64_t KeepAxes(const Layout& layout, unsigned keep, Projection& projection) {
  projection.axes.resize(layout.binners().size());
  uint64_t cells = 1;
  for (size_t axis = projection.axes.size(); axis-- > 0;) {
    const bool kept = (keep >> axis & 1) != 0;
    projection.axes[axis] = {layout.binners()[axis].extent(), kept ? cells : 0};
    if (kept) cells *= projection.axes[axis].extent;
  }
  projection.bases = {0};
  return cells;
}

std::vector<Run> WindowsOf(uint64_t cells) {
  return {{0, cells}, {cells / 3, cells / 2 + 1}, {cells - 1, 1}};
}

TEST_P(BackendTest, ProjectsOntoEverySubsetOfAxes) {
  for (const Storage storage : kStorages) {
    CheckedStore cells(*backend_, {Bins(41), Bins(3), Bins(29), Bins(20)}, storage);
    ASSERT_OK(cells.ReserveBlocks());
    ASSERT_OK(cells.Fill(input_.MakeEvents(cells.layout(), 50'000)));
    for (unsigned keep = 0; keep < 16; ++keep) {
      Projection projection;
      const uint64_t count = KeepAxes(cells.layout(), keep, projection);
      EXPECT_OK(cells.CheckProjection(projection, WindowsOf(count)))
          << StorageName(storage) << ", axes " << keep;
    }
    EXPECT_OK(cells.CheckTiles()) << "a read must destroy nothing";
  }
}

TEST_P(BackendTest, ProjectsBlocksThatMergeOrAreDropped) {
  constexpr uint64_t kBlocks = 5000;
  for (const Storage storage : kStorages) {
    CheckedStore cells(*backend_, {Axis::IntCategory("", {}, /*growth=*/true), Bins(1), Bins(7)},
                       storage);
    const Column filled = input_.Uniform(ColumnType::kUint32, 60'000, 1000, kBlocks * 27, 1);
    ASSERT_OK(cells.Scatter(
        {filled, input_.Weights(storage, filled.size), input_.Samples(storage, filled.size)}));
    for (unsigned keep = 0; keep < 4; ++keep) {
      for (const uint64_t targets : {uint64_t{3}, kBlocks}) {
        Projection projection;
        const uint64_t count = KeepAxes(cells.layout(), keep, projection);
        projection.bases.resize(kBlocks - 100);  // The last blocks have none.
        for (uint64_t& base : projection.bases) {
          base = input_.Below(4) == 0 ? kDropped : input_.Below(targets) * count;
        }
        EXPECT_OK(cells.CheckProjection(projection, WindowsOf(targets * count)))
            << StorageName(storage) << ", axes " << keep << ", " << targets << " blocks";
      }
    }
  }
}

TEST_P(BackendTest, ProjectsAFewTilesOfATrillionCells) {
  for (const Storage storage : {Storage::kInt64, Storage::kWeight, Storage::kWeightedMean}) {
    CheckedStore cells(*backend_, {Bins(99'998), Bins(98), Bins(99'998)}, storage);
    for (const double first : {0.0, 0x1p32 - 2e4, 1e12 - 4e4}) {
      const Column filled = input_.Uniform(ColumnType::kUint64, 30'000, first, first + 39'999.5, 1);
      ASSERT_OK(cells.Scatter(
          {filled, input_.Weights(storage, filled.size), input_.Samples(storage, filled.size)}));
    }
    Projection projection;
    for (const unsigned keep : {0, 1, 2, 4}) {
      const uint64_t count = KeepAxes(cells.layout(), keep, projection);
      EXPECT_OK(cells.CheckProjection(projection, WindowsOf(count))) << keep;
    }
    for (const unsigned keep : {3, 5, 6}) {
      const uint64_t count = KeepAxes(cells.layout(), keep, projection);
      const std::vector<binfleet::Run> ends = {{0, 9000}, {count / 2, 9000}, {count - 9000, 9000}};
      EXPECT_OK(cells.CheckProjection(projection, ends)) << keep;
    }
  }
}

TEST_P(BackendTest, ProjectsRandomSelections) {
  std::mt19937_64 engine(2);
  for (int round = 0; round < 15; ++round) {
    const Storage storage = kStorages[round % kStorages.size()];
    std::vector<Axis> axes = {Axis::IntCategory("", {}, /*growth=*/true)};
    std::vector<uint64_t> extents;
    for (int axis = 0; axis <= round % 3; ++axis) {
      axes.push_back(Bins(1 + static_cast<int64_t>(engine() % 50)));
      extents.push_back(axes.back().size() + 2);
    }
    CheckedStore cells(*backend_, axes, storage);
    const auto end = static_cast<double>(4 * cells.layout().cells_per_block());
    const Column filled = input_.Uniform(ColumnType::kUint32, 5000, 0, end - 0.5, 1);
    ASSERT_OK(cells.Scatter(
        {filled, input_.Weights(storage, filled.size), input_.Samples(storage, filled.size)}));
    for (int selection = 0; selection < 12; ++selection) {
      uint64_t count = 0;
      const Projection projection = RandomProjection(engine, extents, 4, count);
      ASSERT_OK(cells.CheckProjection(projection, WindowsOf(count))) << round << ", " << selection;
    }
  }
}

TEST_P(BackendTest, SlicesAndRebinsAnAxisOfATrillionBins) {
  constexpr uint64_t kExtent = 1'000'000'000'002;
  CheckedStore cells(*backend_, {Bins(kExtent - 2)}, Storage::kWeight);
  for (const double first : {0.0, 0x1p33 - 2e4, 1e12 - 4e4}) {
    ASSERT_OK(cells.Scatter({input_.Uniform(ColumnType::kUint64, 9000, first, first + 4e4, 1)}));
  }
  const BinMap coarse = {{0, 0, kAllBins}, {777, 1, (uint64_t{1} << 33) - 777}};
  EXPECT_OK(cells.CheckProjection({{{kExtent, 1, coarse}}, {0}}, WindowsOf(118)));
  const BinMap last = {{0, kDropped, kAllBins}, {kExtent - 30'000, 0, 3}};
  EXPECT_OK(cells.CheckProjection({{{kExtent, 1, last}}, {0}}, WindowsOf(10'000)));
}

TEST_P(BackendTest, CopiesBlocksInAnotherOrder) {
  constexpr uint64_t kBlocks = 40;
  for (const Storage storage : kStorages) {
    CheckedStore cells(*backend_, {Axis::IntCategory("", {}, /*growth=*/true), Bins(1998)},
                       storage);
    const Column filled = input_.Uniform(ColumnType::kUint32, 9000, 5000, kBlocks * 2000 - 1, 1);
    ASSERT_OK(cells.Scatter(
        {filled, input_.Weights(storage, filled.size), input_.Samples(storage, filled.size)}));
    Projection projection = {{{2000, 1}}};
    for (uint64_t block = 0; block < kBlocks; ++block) {
      projection.bases.push_back(block == 9 ? kDropped : block * 7 % kBlocks * 2000);
    }
    EXPECT_OK(cells.CheckProjection(projection, WindowsOf(kBlocks * 2000))) << StorageName(storage);
  }
}

TEST_P(BackendTest, ProjectsOnlyTheTilesThatAreListed) {
  CheckedStore cells(*backend_, {Bins(99'998)}, Storage::kInt64);
  const uint64_t tile = cells.layout().tile_cells();
  ASSERT_OK(cells.Scatter({std::vector<uint64_t>{1, tile, 3 * tile}, std::vector{1, 2, 4}}));
  const auto project = [&](uint64_t stride, const std::vector<uint64_t>& tiles) {
    return ReadAll(cells.store().Project({{{100'000, stride}}, {0}}, {0, 2}, {tiles})).value();
  };
  EXPECT_THAT(project(0, {0, 2, 3}), testing::ElementsAre(5, 0));
  EXPECT_THAT(project(0, {}), testing::ElementsAre(0, 0));
  EXPECT_THAT(project(1, {0}), testing::ElementsAre(0, 1));
  EXPECT_THAT(project(1, {1}), testing::ElementsAre(0, 0));
}

TEST_P(BackendTest, ProjectsAStoreWithoutTilesOrAxes) {
  CheckedStore cells(*backend_, {}, Storage::kWeight);
  const Projection projection = {.bases = {0}};
  EXPECT_OK(cells.CheckProjection(projection, WindowsOf(1)));
  ASSERT_OK(cells.Fill(input_.MakeEvents(cells.layout(), 10)));
  EXPECT_OK(cells.CheckProjection(projection, WindowsOf(1)));
}

}  // namespace
}  // namespace binfleet
