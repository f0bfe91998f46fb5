#include "core/block_shift.h"

#include <random>
#include <vector>

#include "gtest/gtest.h"

namespace binfleet {
namespace {

template <typename T>
void ExpectAsOneByOne(const std::vector<T>& cells, uint64_t block_cells, uint64_t blocks) {
  const auto shift_of = [](uint64_t block) { return block * block * 1'000'003 - 17; };
  std::vector<uint64_t> expected;
  bool all_below = true;
  for (const T cell : cells) {
    const uint64_t block = static_cast<uint64_t>(cell) / block_cells;
    all_below = all_below && block < blocks;
    expected.push_back(block < blocks ? static_cast<uint64_t>(cell) + shift_of(block) : kDropped);
  }
  std::vector<uint64_t> out(cells.size());
  EXPECT_EQ(ShiftByBlock(std::span(cells), block_cells, blocks * block_cells, shift_of, out.data()),
            all_below);
  EXPECT_EQ(out, expected);
}

TEST(BlockShiftTest, FollowsRunsOfAnyLength) {
  std::mt19937_64 random(1);
  for (const size_t longest : {1, 70, 500}) {
    std::vector<uint32_t> cells;
    while (cells.size() < 3000) {
      const uint64_t block = random() % 9;
      for (size_t i = random() % longest + 1; i > 0; --i) cells.push_back(block * 7 + random() % 7);
    }
    ExpectAsOneByOne(cells, 7, 9);
    ExpectAsOneByOne(cells, 7, 8);
    ExpectAsOneByOne(cells, 7, 0);
  }
}

TEST(BlockShiftTest, FindsOneStrayCellAnywhereInARun) {
  for (const int64_t stray : {int64_t{99}, int64_t{200}, int64_t{300}, int64_t{-1}, INT64_MIN,
                              INT64_MIN + 150, INT64_MAX}) {
    for (size_t position = 0; position < 200; ++position) {
      std::vector<int64_t> cells(200, 150);
      cells[position] = stray;
      ExpectAsOneByOne(cells, 100, 3);
    }
  }
}

TEST(BlockShiftTest, TakesCellsOfAllSixtyFourBits) {
  constexpr uint64_t kBlockCells = uint64_t{5} << 60;
  for (const uint64_t usual : {uint64_t{3}, kBlockCells, 3 * kBlockCells - 1}) {
    for (const uint64_t stray : {uint64_t{0}, 2 * kBlockCells, 3 * kBlockCells, kDropped}) {
      std::vector<uint64_t> cells(200, usual);
      cells[100] = stray;
      ExpectAsOneByOne(cells, kBlockCells, 3);
    }
  }
}

}  // namespace
}  // namespace binfleet
