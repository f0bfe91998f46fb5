// From entries to cells.
#ifndef BINFLEET_KERNELS_CUDA_LOCATE_CUH_
#define BINFLEET_KERNELS_CUDA_LOCATE_CUH_

#include <algorithm>
#include <cstdint>

#include "kernels/cuda/items.cuh"
#include "kernels/cuda/views.h"

namespace binfleet::cuda {

// The cell of any entry, or kDropped, by the exact rules.
static __device__ __noinline__ uint64_t ExactCell(const RowsView& rows, uint32_t entry) {
  const uint32_t row = rows.width == 1 ? entry : entry / rows.width;
  uint64_t cell = rows.base;
  if (rows.bases != nullptr) {
    const uint64_t group = rows.group.present() ? ValueAt<uint64_t>(rows.group, row) : 0;
    cell = rows.bases[group * rows.width + (entry - row * rows.width)];
    if (cell == kDropped) return kDropped;
  }
  if (rows.offsets.present()) {
    const auto offset = ValueAt<uint64_t>(rows.offsets, row);
    return offset == kDropped ? kDropped : cell + offset;
  }
#pragma unroll 1
  for (uint32_t axis = 0; axis < rows.rank; ++axis) {
    const CoordinateView& coordinate = rows.coordinates[axis];
    const uint64_t bin = coordinate.binner.Bin(coordinate.column, row);
    if (bin == kDropped) return kDropped;
    cell += bin * coordinate.binner.stride;
  }
  return cell;
}

// Finds bins on a plain regular axis without a division or a branch.
class Guesser {
 public:
  __device__ explicit Guesser(const CoordinateView& axis)
      : min_(axis.binner.min), scale_(axis.scale) {
    const Binner& binner = axis.binner;
    const int middle = std::min<int64_t>(binner.bins >> 1, INT32_MAX - 1);
    bias_ = 0x1.8p32 - middle;
    lowest_ = -1 - middle;
    highest_ = std::min<int64_t>(binner.bins - middle, INT32_MAX);
    middle_bin_ = middle + binner.underflow;
  }

  // A dropped row gets a bin past the last, NaN's aside. It sets `unsure` if the bin may be wrong.
  //
  // The bias leaves the position in the mantissa, counted from the axis's middle, with 20 bits of
  // fraction. While it fits, it is within two of those units of the rule's, so they agree wherever
  // it is clear of an edge.
  __device__ uint32_t Bin(double x, bool& unsure) const {
    constexpr uint32_t kExponent = 1023 + 32;
    constexpr uint32_t kMargin = 4 << 12;
    const double sum = fma(x - min_, scale_, bias_);
    const uint32_t high = __double2hiint(sum);
    const uint32_t low = __double2loint(sum);
    unsure |= (high >> 20 != kExponent) | ((low << 12) + kMargin <= 2 * kMargin);
    const int index = static_cast<int>(__funnelshift_r(low, high, 20) ^ 0x80000000);
    return middle_bin_ + max(min(index, highest_), lowest_);
  }

 private:
  double min_;
  double scale_;
  double bias_;
  int lowest_;
  int highest_;
  uint32_t middle_bin_;
};

// Adds the offsets along plain regular axes, without a branch. Returns false if it is unsure.
template <int N>
__device__ bool GuessOffsets(const RowsView& rows, Items items, uint64_t (&cells)[N]) {
  constexpr uint64_t kDroppedBit = uint64_t{1} << 63;  // No sum of offsets disturbs it.
  bool unsure = false;
#pragma unroll 1
  for (uint32_t axis = 0; axis < rows.rank; ++axis) {
    const CoordinateView& coordinate = rows.coordinates[axis];
    const Binner& binner = coordinate.binner;
    double x[N];
    Load<float>(coordinate.column, items, x);
    const Guesser guesser(coordinate);
    const uint64_t stride = binner.stride;
    const uint32_t extent =
        std::min<uint64_t>(binner.underflow + binner.bins + binner.overflow, UINT32_MAX);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const uint32_t bin = guesser.Bin(x[i], unsure);
      cells[i] = bin < extent ? cells[i] + bin * stride : kDroppedBit;
    }
  }
#pragma unroll
  for (int i = 0; i < N; ++i) cells[i] = cells[i] >= kDroppedBit ? kDropped : cells[i];
  return !unsure;
}

// The cell of each item, or kDropped.
template <int N>
__device__ void Locate(const RowsView& rows, Items items, uint64_t (&cells)[N]) {
  if (rows.bases == nullptr && items.has(N - 1)) {
    if (rows.offsets.present()) return Load<uint32_t>(rows.offsets, items, cells);
#pragma unroll
    for (int i = 0; i < N; ++i) cells[i] = rows.base;
    if (rows.regular && GuessOffsets(rows, items, cells)) return;
  }
#pragma unroll
  for (int i = 0; i < N; ++i) cells[i] = items.has(i) ? ExactCell(rows, items.entry(i)) : kDropped;
}

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_LOCATE_CUH_
