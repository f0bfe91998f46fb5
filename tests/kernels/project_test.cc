#include <vector>

#include "tests/kernels/backend_test.h"

namespace binfleet {
namespace {

Axis Bins(int64_t bins) { return Axis::Regular("", bins, -3, 3); }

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

TEST_P(BackendTest, ProjectsAStoreWithoutTilesOrAxes) {
  CheckedStore cells(*backend_, {}, Storage::kWeight);
  const Projection projection = {.bases = {0}};
  EXPECT_OK(cells.CheckProjection(projection, WindowsOf(1)));
  ASSERT_OK(cells.Fill(input_.MakeEvents(cells.layout(), 10)));
  EXPECT_OK(cells.CheckProjection(projection, WindowsOf(1)));
}

}  // namespace
}  // namespace binfleet
