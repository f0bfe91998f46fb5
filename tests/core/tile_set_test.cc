#include "core/tile_set.h"

#include <cstdint>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace binfleet {
namespace {

TEST(TileSetTest, ItsWordsGiveTheSameTilesBack) {
  const std::vector<uint64_t> numbers = {0, 63, 64, 65, 1000, UINT64_MAX};
  TileSet tiles;
  EXPECT_TRUE(TileSet::FromWords(tiles.ToWords()).empty());
  for (const uint64_t tile : numbers) tiles.Insert(tile);
  EXPECT_EQ(tiles.ToWords().size(), 8);
  EXPECT_EQ(TileSet::FromWords(tiles.ToWords()).Sorted(), numbers);
}

TEST(TileSetTest, WordsArePairsOfATilesNumberOver64AndBits) {
  TileSet tiles;
  tiles.Insert(130);
  EXPECT_THAT(tiles.ToWords(), testing::ElementsAre(2, 4));
  const std::vector<uint64_t> repeated_and_unpaired = {2, 4, 2, 1, 7};
  EXPECT_THAT(TileSet::FromWords(repeated_and_unpaired).Sorted(), testing::ElementsAre(128, 130));
}

}  // namespace
}  // namespace binfleet
