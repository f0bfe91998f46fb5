// From entries to cells.
#ifndef BINFLEET_KERNELS_CUDA_LOCATE_CUH_
#define BINFLEET_KERNELS_CUDA_LOCATE_CUH_

#include <algorithm>
#include <cstdint>

#include "kernels/cuda/items.cuh"
#include "kernels/cuda/step_guide.h"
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

// Marks a dropped row while offsets are added. No sum of them disturbs it.
template <typename Offset>
inline constexpr Offset kDroppedBit = Offset{1} << (8 * sizeof(Offset) - 1);

// Each of these adds the offsets along one axis.
template <typename Offset, int N>
__device__ void AddGuessed(const CoordinateView& axis, const double (&x)[N], Offset (&offsets)[N],
                           bool& unsure) {
  const Binner& binner = axis.binner;
  const Guesser guesser(axis);
  const auto stride = static_cast<Offset>(binner.stride);
  const uint32_t extent =
      std::min<uint64_t>(binner.underflow + binner.bins + binner.overflow, UINT32_MAX);
#pragma unroll
  for (int i = 0; i < N; ++i) {
    const uint32_t bin = guesser.Bin(x[i], unsure);
    offsets[i] = bin < extent ? offsets[i] + bin * stride : kDroppedBit<Offset>;
  }
}

template <typename T, int N>
__device__ void AddGuided(const CoordinateView& axis, const T (&x)[N], uint32_t (&offsets)[N]) {
  constexpr int kPiece = N < tuning::kGuidedItems ? N : tuning::kGuidedItems;
  const auto stride = static_cast<uint32_t>(axis.binner.stride);
#pragma unroll
  for (int first = 0; first < N; first += kPiece) {
    uint32_t bins[kPiece];
    StepGuide::Bin(axis.guide, &x[first], bins);
#pragma unroll
    for (int i = 0; i < kPiece; ++i) {
      uint32_t& offset = offsets[first + i];
      offset = bins[i] != StepGuide::kNoBin ? offset + bins[i] * stride : kDroppedBit<uint32_t>;
    }
  }
}

// For an integer or boolean axis, and values that int64 holds.
template <int N>
__device__ void AddIntegers(const CoordinateView& axis, const int64_t (&x)[N],
                            uint32_t (&offsets)[N]) {
  const Binner& binner = axis.binner;
  const bool boolean = binner.rule == Binner::Rule::kBoolean;
  const auto stride = static_cast<uint32_t>(binner.stride);
  const auto bins = static_cast<uint32_t>(binner.bins);
  const uint32_t extent = binner.underflow + bins + binner.overflow;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    const int64_t value = boolean ? x[i] != 0 : x[i];
    const uint32_t index = std::min<uint64_t>(value - static_cast<uint64_t>(binner.start), bins);
    const uint32_t bin = (value < binner.start ? UINT32_MAX : index) + binner.underflow;
    offsets[i] = bin < extent ? offsets[i] + bin * stride : kDroppedBit<uint32_t>;
  }
}

static __device__ __noinline__ uint32_t AddExactly(const CoordinateView& axis, uint32_t row,
                                                   uint32_t offset) {
  const uint64_t bin = axis.binner.Bin(axis.column, row);
  return bin != kDropped ? offset + bin * axis.binner.stride : kDroppedBit<uint32_t>;
}

// These two add the offsets along all axes, and return false if they are unsure.
template <int N>
__device__ bool GuessOffsets(const RowsView& rows, Items items, uint64_t (&cells)[N]) {
  bool unsure = false;
#pragma unroll 1
  for (uint32_t position = 0; position < rows.rank; ++position) {
    double x[N];
    Load<float>(rows.coordinates[position].column, items, x);
    AddGuessed(rows.coordinates[position], x, cells, unsure);
  }
#pragma unroll
  for (int i = 0; i < N; ++i) cells[i] = cells[i] >= kDroppedBit<uint64_t> ? kDropped : cells[i];
  return !unsure;
}

template <int N>
__device__ bool AddOffsets(const RowsView& rows, Items items, uint32_t (&offsets)[N]) {
  bool unsure = false;
#pragma unroll 1
  for (uint32_t position = 0; position < rows.rank; ++position) {
    const CoordinateView& axis = rows.coordinates[position];
    const BinMethod method = rows.methods[position];
    if (method == BinMethod::kExact) {
#pragma unroll
      for (int i = 0; i < N; ++i) offsets[i] = AddExactly(axis, items.entry(i), offsets[i]);
    } else if (axis.binner.takes_floats()) {
      double x[N];
      Load<float>(axis.column, items, x);
      method == BinMethod::kGuess ? AddGuessed(axis, x, offsets, unsure)
                                  : AddGuided(axis, x, offsets);
    } else {
      int64_t x[N];
      LoadIntegers(axis.column, items, x);
      method == BinMethod::kInteger ? AddIntegers(axis, x, offsets) : AddGuided(axis, x, offsets);
    }
  }
  return !unsure;
}

template <int N>
__device__ void LocateExactly(const RowsView& rows, Items items, uint64_t (&cells)[N]) {
#pragma unroll
  for (int i = 0; i < N; ++i) cells[i] = items.has(i) ? ExactCell(rows, items.entry(i)) : kDropped;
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
  LocateExactly(rows, items, cells);
}

template <int N>
__device__ void Locate(const IrregularRows& rows, Items items, uint64_t (&cells)[N]) {
  const Items all = {static_cast<uint32_t>(items.first), N * kWarpSize};
  uint32_t offsets[N] = {};
  if (!rows.short_offsets || !items.has(N - 1) || !AddOffsets(rows, all, offsets)) {
    return LocateExactly(rows, items, cells);
  }
  if (rows.bases == nullptr) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      cells[i] = offsets[i] < kDroppedBit<uint32_t> ? rows.base + offsets[i] : kDropped;
    }
    return;
  }
  uint32_t groups[N] = {};
  if (rows.group.present()) Load<uint32_t>(rows.group, all, groups);
#pragma unroll
  for (int i = 0; i < N; ++i) {
    const uint64_t base = __ldg(rows.bases + groups[i]);
    cells[i] =
        offsets[i] < kDroppedBit<uint32_t> && base != kDropped ? base + offsets[i] : kDropped;
  }
}

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_LOCATE_CUH_
