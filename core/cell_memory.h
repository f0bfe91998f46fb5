// What filled cells cost. A HybridStore keeps to these rules, so the coordinator can charge a task
// before any worker has seen it.
#ifndef BINFLEET_CORE_CELL_MEMORY_H_
#define BINFLEET_CORE_CELL_MEMORY_H_

#include <algorithm>
#include <cstdint>
#include <span>

#include "core/layout.h"

namespace binfleet {

// A page of listed cells has a spare place for every so many cells.
inline constexpr uint64_t kCellsPerSpare = 3;

inline uint64_t SaturatedSum(uint64_t a, uint64_t b) { return a + std::min(b, UINT64_MAX - a); }

inline uint64_t SaturatedProduct(uint64_t a, uint64_t b) {
  return b != 0 && a > UINT64_MAX / b ? UINT64_MAX : a * b;
}

inline uint64_t CountFilled(std::span<const Word> words, size_t cell_words) {
  uint64_t filled = 0;
  for (size_t i = 0; i < words.size(); i += cell_words)
    filled += IsEmpty(&words[i], cell_words) ? 0 : 1;
  return filled;
}

// Whether the first row makes a tile dense. Lists would save such a histogram little: it is small,
// or its blocks cost not much more than their labels.
inline bool IsAlwaysDense(const Layout& layout) {
  const uint64_t bytes = layout.grows() ? uint64_t{4} << 10 : uint64_t{1} << 20;
  return layout.cells_per_block() <= bytes / layout.cell_bytes();
}

// A cell in a list, with its number and its share of the spare places.
inline uint64_t ListedCellBytes(const Layout& layout) {
  const uint64_t bytes = layout.cell_bytes() + sizeof(uint64_t);
  return bytes + (bytes + kCellsPerSpare - 1) / kCellsPerSpare;
}

// From this many filled cells on, a tile takes no more memory than their list.
inline uint64_t MinDenseCells(const Layout& layout) {
  return IsAlwaysDense(layout) ? 1 : (layout.tile_bytes() - 1) / ListedCellBytes(layout) + 1;
}

// The most that a store grows by this many entries, if they lie in at most this many tiles.
inline uint64_t MaxGrowth(const Layout& layout, uint64_t entries, uint64_t tiles) {
  const uint64_t each = IsAlwaysDense(layout) ? layout.tile_bytes() : ListedCellBytes(layout);
  return std::min(SaturatedProduct(entries, each), SaturatedProduct(tiles, layout.tile_bytes()));
}

}  // namespace binfleet

#endif  // BINFLEET_CORE_CELL_MEMORY_H_
