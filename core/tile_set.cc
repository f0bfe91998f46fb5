#include "core/tile_set.h"

#include <algorithm>
#include <bit>

namespace binfleet {

void TileSet::InsertCells(Run cells, int tile_shift) {
  if (cells.count == 0) return;
  const uint64_t last = (cells.first + cells.count - 1) >> tile_shift;
  for (uint64_t tile = cells.first >> tile_shift; tile <= last; tile = (tile | 63) + 1) {
    const uint64_t end = std::min(tile | 63, last);
    words_[tile / 64] |= (UINT64_MAX << (tile % 64)) & (UINT64_MAX >> (63 - end % 64));
  }
}

void TileSet::Merge(const TileSet& other) {
  for (const auto& [word, bits] : other.words_) words_[word] |= bits;
}

std::vector<uint64_t> TileSet::ToWords() const {
  std::vector<uint64_t> words;
  words.reserve(2 * words_.size());
  for (const auto& [word, bits] : words_) words.insert(words.end(), {word, bits});
  return words;
}

TileSet TileSet::FromWords(std::span<const uint64_t> words) {
  TileSet tiles;
  tiles.words_.reserve(words.size() / 2);
  for (size_t i = 0; i + 1 < words.size(); i += 2) tiles.words_[words[i]] |= words[i + 1];
  return tiles;
}

bool TileSet::Contains(uint64_t tile) const {
  const auto found = words_.find(tile / 64);
  return found != words_.end() && (found->second >> (tile % 64) & 1) != 0;
}

bool TileSet::Overlaps(const TileSet& other) const {
  return std::ranges::any_of(words_, [&other](const auto& word) {
    const auto found = other.words_.find(word.first);
    return found != other.words_.end() && (found->second & word.second) != 0;
  });
}

uint64_t TileSet::Count() const {
  uint64_t count = 0;
  for (const auto& [word, bits] : words_) count += std::popcount(bits);
  return count;
}

std::vector<uint64_t> TileSet::Without(const TileSet& other) const {
  std::vector<uint64_t> tiles;
  for (auto [word, bits] : words_) {
    if (const auto found = other.words_.find(word); found != other.words_.end()) {
      bits &= ~found->second;
    }
    for (; bits != 0; bits &= bits - 1) tiles.push_back(word * 64 + std::countr_zero(bits));
  }
  std::ranges::sort(tiles);
  return tiles;
}

}  // namespace binfleet
