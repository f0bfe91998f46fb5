#include "core/projection.h"

#include <random>

#include "tests/projections.h"
#include "tests/status_matchers.h"

namespace binfleet {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;

TEST(BinMapTest, ComposesAnyTwoMaps) {
  std::mt19937_64 engine(1);
  for (int round = 0; round < 2000; ++round) {
    const uint64_t extent = 1 + engine() % 60;
    uint64_t targets = 0;
    const BinMap first = RandomBinMap(engine, extent, targets);
    const BinMap second = RandomBinMap(engine, targets, targets);
    const BinMap both = Compose(first, extent, second);
    ASSERT_EQ(both.front().from, 0);
    for (uint64_t bin = 0; bin < extent; ++bin) {
      const uint64_t middle = ExpectedBin(first, bin);
      ASSERT_EQ(MapBin(both.data(), both.size(), bin),
                middle == kDropped ? kDropped : ExpectedBin(second, middle))
          << "round " << round << ", bin " << bin;
    }
  }
}

TEST(BinMapTest, ComposesSlicesOfATrillionBinsIntoAFewSegments) {
  const BinMap slice = {{0, kDropped, kAllBins}, {100, 0, 10}};
  EXPECT_THAT(Compose(slice, 1'000'000'000'000, slice),
              ElementsAre(Segment{0, kDropped, kAllBins}, Segment{1100, 0, 100}));
}

TEST(ProjectionTest, BoundsHoldEveryTarget) {
  std::mt19937_64 engine(1);
  for (int round = 0; round < 2000; ++round) {
    uint64_t size = 0;
    const Projection projection = RandomProjection(engine, {4, 5, 2}, 3, size);
    const binfleet::Run cells = {engine() % 130, 1 + engine() % 60};
    const binfleet::Run bounds = projection.Bounds(cells);
    ASSERT_LE(bounds.first + bounds.count, size);
    for (uint64_t cell = cells.first; cell < cells.first + cells.count; ++cell) {
      const uint64_t target = ExpectedTarget(projection, cell);
      if (target == kDropped) continue;
      ASSERT_LT(target - bounds.first, bounds.count) << "round " << round << ", cell " << cell;
    }
  }
}

TEST(ProjectionTest, BoundsAreTightAlongTheLeadingAxis) {
  Projection projection = {{{4, 1}, {5, 0}, {2, 0}}, {0, 4, 0}};
  EXPECT_THAT(projection.Bounds({50, 20}), FieldsAre(5, 2));
  EXPECT_EQ(projection.Bounds({50, 0}).count, 0);
  EXPECT_EQ(projection.Bounds({120, 32}).count, 0);
  projection.bases[1] = kDropped;
  EXPECT_EQ(projection.Bounds({50, 20}).count, 0);
}

}  // namespace
}  // namespace binfleet
