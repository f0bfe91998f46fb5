// Renumbers cells whose blocks have other numbers elsewhere.
#ifndef BINFLEET_CORE_BLOCK_SHIFT_H_
#define BINFLEET_CORE_BLOCK_SHIFT_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "core/portable.h"

namespace binfleet {

// Adds `shift` to kCount cells, in a loop that the compiler vectorises. The result counts only if
// it returns true, which means that they all lie in [first, last].
template <size_t kCount, typename T>
bool ShiftWithin(const T* __restrict cells, uint64_t first, uint64_t last, uint64_t shift,
                 uint64_t* __restrict out) {
  uint64_t signs = last;  // Numbers from 2^63 on would make the differences wrap.
  for (size_t i = 0; i < kCount; ++i) {
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): a negative number wraps to beyond any cell.
    const auto cell = static_cast<uint64_t>(cells[i]);
    signs |= cell | (cell - first) | (last - cell);
    out[i] = cell + shift;
  }
  return signs >> 63 == 0;
}

// Sets out[i] to cells[i] + shift_of(its block), or to kDropped if it is not below `end`, where a
// block ends. Returns whether all are below. It is fastest where neighbours share their block.
template <typename T, typename ShiftOf>
bool ShiftByBlock(std::span<const T> cells, uint64_t block_cells, uint64_t end,
                  const ShiftOf& shift_of, uint64_t* out) {
  constexpr size_t kStep = 64;
  bool all_below = true;
  uint64_t first = 0;  // These three describe the latest block.
  uint64_t size = 0;
  uint64_t shift = 0;
  for (size_t i = 0; i < cells.size();) {
    const size_t stop = std::min(i + kStep, cells.size());
    if (size > 0 && stop - i == kStep &&
        ShiftWithin<kStep>(&cells[i], first, first + size - 1, shift, out + i)) {
      i = stop;
    }
    for (; i < stop; ++i) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): as above.
      const auto cell = static_cast<uint64_t>(cells[i]);
      if (cell >= end) {
        all_below = false;
        out[i] = kDropped;
        continue;
      }
      if (cell - first >= size) {
        const uint64_t block = cell / block_cells;
        first = block * block_cells;
        size = block_cells;
        shift = shift_of(block);
      }
      out[i] = cell + shift;
    }
  }
  return all_below;
}

}  // namespace binfleet

#endif  // BINFLEET_CORE_BLOCK_SHIFT_H_
