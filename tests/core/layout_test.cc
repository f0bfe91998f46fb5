#include "core/layout.h"

#include "core/limits.h"
#include "core/tile_set.h"
#include "tests/status_matchers.h"

namespace binfleet {
namespace {

using testing::ElementsAre;

TEST(LayoutTest, NumbersFixedAxesInCOrder) {
  ASSERT_OK_AND_ASSIGN(const auto layout,
                       Layout::Create({.axes = {Axis::Regular("x", 3, 0, 1),
                                                Axis::StrCategory("s", {}, /*growth=*/true),
                                                Axis::StrCategory("t", {"a", "b", "a"})}}));
  EXPECT_THAT(layout->fixed_axes(), ElementsAre(0, 2));
  EXPECT_THAT(layout->growing_axes(), ElementsAre(1));
  EXPECT_EQ(layout->cells_per_block(), 20);
  EXPECT_EQ(layout->binners()[0].stride, 4);
  EXPECT_EQ(layout->binners()[1].stride, 1);
  EXPECT_EQ(layout->LabelIndex(2, "a"), 0);
  EXPECT_EQ(layout->LabelIndex(2, "c"), 3);
  EXPECT_THAT(layout->FindAxis("y"), IsInvalid("'x', 's', 't'"));
  EXPECT_OK(layout->CheckBlock({"label"}));
  EXPECT_THAT(layout->CheckBlock({}), IsInvalid("a label for each"));
  EXPECT_THAT(layout->CheckBlock({int64_t{3}}), IsInvalid("string labels"));
}

TEST(LayoutTest, SizesTilesByTheBlock) {
  const auto tile_cells = [](const std::vector<Axis>& axes) {
    return Layout::Create({.axes = axes}).value()->tile_cells();
  };
  EXPECT_EQ(tile_cells({}), 32);
  EXPECT_EQ(tile_cells({Axis::Regular("", 100, 0, 1)}), 128);
  EXPECT_EQ(tile_cells({Axis::Regular("", 1'000'000'000'000, 0, 1)}), 4096);
  EXPECT_EQ(tile_cells({Axis::Boolean(""), Axis::IntCategory("", {}, /*growth=*/true)}), 512);
}

TEST(LayoutTest, KeepsCellNumbersWithinTheLimit) {
  const Axis wide = Axis::Integer("", 0, (int64_t{1} << 32) - 2);
  EXPECT_THAT(Layout::Create({.axes = {wide, wide}}), IsInvalid("64-bit index"));
  ASSERT_OK_AND_ASSIGN(const auto layout,
                       Layout::Create({.axes = {wide, Axis::Integer("", 0, 65'535),
                                                Axis::IntCategory("", {}, /*growth=*/true)}}));
  EXPECT_EQ(layout->max_blocks() * layout->cells_per_block(), kMaxCells);
}

TEST(LayoutTest, NamesTheAxisThatIsWrong) {
  const Axis flag = Axis::Boolean("x");
  EXPECT_THAT(Layout::Create({.axes = {flag, flag}}), IsInvalid("two axes are named 'x'"));
  EXPECT_THAT(Layout::Create({.axes = {flag, Axis::Integer("n", 1, 0)}}), IsInvalid("axis 'n': "));
  EXPECT_THAT(Layout::Create({.axes = {flag, Axis::Integer("", 1, 0)}}), IsInvalid("axis 1: "));
  EXPECT_THAT(Layout::Create({.axes = std::vector(kMaxAxes + 1, Axis::Boolean(""))}),
              IsInvalid("at most 32 axes"));
}

TEST(TileSetTest, ListsTilesInOrder) {
  constexpr uint64_t kFar = uint64_t{1} << 50;
  TileSet tiles;
  tiles.InsertCells({100, 0}, 5);
  EXPECT_TRUE(tiles.empty());
  tiles.Insert(kFar);
  tiles.InsertCells({63 * 32 + 31, 33}, 5);
  EXPECT_THAT(tiles.Sorted(), ElementsAre(63, 64, kFar));

  TileSet other;
  other.Insert(64);
  other.Insert(65);
  EXPECT_THAT(tiles.Without(other), ElementsAre(63, kFar));
  tiles.Merge(other);
  EXPECT_THAT(tiles.Sorted(), ElementsAre(63, 64, 65, kFar));
}

}  // namespace
}  // namespace binfleet
