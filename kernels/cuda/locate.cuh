// From entries to cells.
#ifndef BINFLEET_KERNELS_CUDA_LOCATE_CUH_
#define BINFLEET_KERNELS_CUDA_LOCATE_CUH_

#include <cstdint>

#include "kernels/cuda/items.cuh"
#include "kernels/cuda/views.h"

namespace binfleet::cuda {

static __device__ __noinline__ uint64_t BinExactly(const Coordinate& coordinate, uint64_t row) {
  return coordinate.binner.Bin(coordinate.column, row);
}

// Finds the index on a regular axis without a division, or returns false. Below 2^30 bins,
// `position` is within 2^-20 of the rule's, so they agree wherever it is clear of an edge.
__device__ inline bool GuessIndex(const Coordinate& coordinate, double x, int& index) {
  constexpr double kRounder = 0x1.8p52;  // A sum with it has the nearest integer in its low bits.
  const double position = (x - coordinate.binner.min) * coordinate.scale;
  const double rounded = position + kRounder;
  const double past_edge = position - (rounded - kRounder);
  index = __double2loint(rounded) - (past_edge < 0 ? 1 : 0);
  return fabs(past_edge) > 0x1p-16 && fabs(position) < 0x1p30;
}

__device__ inline uint64_t Advance(uint64_t cell, uint64_t bin, uint64_t stride) {
  return cell == kDropped || bin == kDropped ? kDropped : cell + bin * stride;
}

template <int N>
__device__ void AdvanceAlong(const Coordinate& coordinate, Items items, uint64_t (&cells)[N]) {
  const Binner& binner = coordinate.binner;
  unsigned unsure = ~0U;  // A bit for each item.
  if (coordinate.scale != 0) {
    double x[N];
    Load<float>(coordinate.column, items, x);
    const int bins = binner.bins < INT32_MAX ? static_cast<int>(binner.bins) : INT32_MAX;
    unsure = 0;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      int index;
      if (GuessIndex(coordinate, x[i], index)) {
        cells[i] = Advance(cells[i], binner.BinOfIndex(min(index, bins)), binner.stride);
      } else {
        unsure |= 1U << i;
      }
    }
  }
  if (unsure == 0) return;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    if ((unsure >> i & 1) != 0 && items.has(i)) {
      cells[i] = Advance(cells[i], BinExactly(coordinate, items.entry(i)), binner.stride);
    }
  }
}

// For an entry of rows with groups or weight vectors: its base, plus its offset if that is known.
static __device__ __noinline__ uint64_t SpreadCell(const RowsView& rows, uint32_t entry) {
  const uint32_t row = entry / rows.width;
  const uint64_t group = rows.group.present() ? rows.group.At<uint64_t>(row) : 0;
  const uint64_t base = rows.bases[group * rows.width + (entry - row * rows.width)];
  return rows.offsets.present() ? Advance(base, rows.offsets.At<uint64_t>(row), 1) : base;
}

// The cell of each item, or kDropped.
template <int N>
__device__ void Locate(const RowsView& rows, Items items, uint64_t (&cells)[N]) {
  if (rows.bases != nullptr) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      cells[i] = items.has(i) ? SpreadCell(rows, items.entry(i)) : kDropped;
    }
  } else if (rows.offsets.present()) {
    Load<uint32_t>(rows.offsets, items, cells);
#pragma unroll
    for (int i = 0; i < N; ++i) cells[i] = items.has(i) ? rows.base + cells[i] : kDropped;
  } else {
#pragma unroll
    for (int i = 0; i < N; ++i) cells[i] = items.has(i) ? rows.base : kDropped;
  }
#pragma unroll 1
  for (uint32_t axis = 0; axis < rows.rank; ++axis) {
    AdvanceAlong(rows.coordinates[axis], items, cells);
  }
}

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_LOCATE_CUH_
