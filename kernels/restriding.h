#ifndef BINFLEET_KERNELS_RESTRIDING_H_
#define BINFLEET_KERNELS_RESTRIDING_H_

#include <cstdint>

#include "core/limits.h"
#include "core/portable.h"

namespace binfleet {

// Moves cells from C order over `extents` to the places that other strides give them. With no axes,
// every cell stays where it is.
struct Restriding {
  void AddAxis(uint64_t extent, uint64_t stride) {
    extents[rank] = extent;
    strides[rank++] = stride;
    block_cells *= extent;
  }

  // Returns the cell's new offset within its block, and leaves the number of that block.
  template <typename Number>
  BF_HOST_DEVICE uint64_t TakeOffset(Number& cell) const {
    uint64_t offset = 0;
    for (int axis = rank; axis-- > 0;) {
      const auto extent = static_cast<Number>(extents[axis]);
      offset += cell % extent * strides[axis];
      cell /= extent;
    }
    return offset;
  }

  // For strides that fill the same blocks in another order.
  BF_HOST_DEVICE uint64_t Transpose(uint64_t cell) const {
    const uint64_t offset = TakeOffset(cell);
    return cell * block_cells + offset;
  }

  int rank = 0;
  uint64_t block_cells = 1;
  uint64_t extents[kMaxAxes] = {};
  uint64_t strides[kMaxAxes] = {};
};

}  // namespace binfleet

#endif  // BINFLEET_KERNELS_RESTRIDING_H_
