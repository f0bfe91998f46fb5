// Counts rows in private copies. Shared memory adds 32-bit integers in one step, and anything else
// in a compare-and-swap loop.
#include <algorithm>

#include "kernels/cuda/accumulate.cuh"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/locate.cuh"

namespace binfleet::cuda {
namespace {

__device__ void AddCopies(const uint32_t* counts, const PrivateCopies& copies, const CellMap& map) {
  __syncthreads();
  for (uint32_t cell = threadIdx.x; cell < copies.cells; cell += blockDim.x) {
    uint32_t count = 0;
    for (uint32_t k = 0; k < copies.copies; ++k) {
      count += counts[cell * copies.copies + ((k + cell) & (copies.copies - 1))];
    }
    AddCount(map, copies.first + cell, count);
  }
}

template <typename Rows>
__global__ void __launch_bounds__(tuning::kPrivateThreads)
    CountPrivately(const __grid_constant__ Rows rows, const __grid_constant__ CellMap map,
                   const __grid_constant__ PrivateCopies copies) {
  uint32_t* counts = ClearCopies<uint32_t>(copies);
  const uint32_t own = threadIdx.x & (copies.copies - 1);
  bool missed = false;
  ForEachItems<tuning::kCountItems>(rows.begin, rows.end, [&](Items items) {
    uint64_t targets[tuning::kCountItems];
    Locate(rows, items, targets);
#pragma unroll
    for (const uint64_t target : targets) {
      const uint32_t place = static_cast<uint32_t>(target - copies.first) * copies.copies + own;
      if (Holds(copies, target, missed)) atomicAdd(&counts[place], 1);
    }
  });
  if (missed) map.ReportMiss();
  AddCopies(counts, copies, map);
}

// On a plain regular axis. A dropped row gets a bin past the last.
__device__ __noinline__ uint32_t ExactBin(const Binner& binner, double x) {
  __builtin_assume(binner.rule == Binner::Rule::kRegular);
  return static_cast<uint32_t>(binner.BinReal(x));
}

// Distributes the vectors over the threads. A thread loads its next ones while it visits these.
template <typename Visitor>
__device__ void ForEachVector(const Vector* vectors, uint32_t count, const Visitor& visit) {
  constexpr int kAhead = tuning::kValueVectors;
  const uint32_t step = gridDim.x * blockDim.x;
  Vector next[kAhead];
  const auto load = [&](uint32_t first) {
#pragma unroll
    for (int i = 0; i < kAhead; ++i) {
      if (first + i * step < count) next[i] = __ldcs(vectors + first + i * step);
    }
  };
  uint32_t first = blockIdx.x * blockDim.x + threadIdx.x;
  for (load(first); first < count; first += kAhead * step) {
    Vector now[kAhead];
#pragma unroll
    for (int i = 0; i < kAhead; ++i) now[i] = next[i];
    load(first + kAhead * step);
#pragma unroll
    for (int i = 0; i < kAhead; ++i) {
      if (first + i * step < count) visit(now[i]);
    }
  }
}

// For one plain regular axis whose bins are the copies' cells. That leaves so little to do for each
// value that the kernel keeps up with memory even on float32.
template <typename T>
__global__ void __launch_bounds__(tuning::kPrivateThreads, 1)
    CountAlongAxis(const __grid_constant__ CoordinateView axis, const __grid_constant__ CellMap map,
                   const __grid_constant__ PrivateCopies copies) {
  constexpr uint32_t kLength = sizeof(Vector) / sizeof(T);
  uint32_t* counts = ClearCopies<uint32_t>(copies);
  uint32_t* own = counts + (threadIdx.x & (copies.copies - 1));
  const auto count = [&](uint32_t bin) {
    if (bin < copies.cells) atomicAdd(&own[bin * copies.copies], 1);
  };

  // Vectors are aligned, so a few values lie before the first and after the last.
  const T* values = static_cast<const T*>(axis.column.data);
  const size_t size = axis.column.size;
  const size_t head = std::min(size, -reinterpret_cast<uintptr_t>(values) / sizeof(T) % kLength);
  const size_t vectors = (size - head) / kLength;
  if (blockIdx.x == 0 && threadIdx.x < size - vectors * kLength) {
    const size_t row = threadIdx.x + (threadIdx.x < head ? 0 : vectors * kLength);
    count(ExactBin(axis.binner, values[row]));
  }

  const Guesser guesser(axis);
  ForEachVector(reinterpret_cast<const Vector*>(values + head), vectors, [&](Vector vector) {
    T x[kLength];
    memcpy(x, &vector, sizeof(x));
    uint32_t bins[kLength];
    bool unsure = false;
#pragma unroll
    for (uint32_t k = 0; k < kLength; ++k) bins[k] = guesser.Bin(x[k], unsure);
    if (unsure) {
#pragma unroll
      for (uint32_t k = 0; k < kLength; ++k) bins[k] = ExactBin(axis.binner, x[k]);
    }
#pragma unroll
    for (const uint32_t bin : bins) count(bin);
  });
  AddCopies(counts, copies, map);
}

bool IsAlongAxis(const RowsView& rows, const PrivateCopies& copies) {
  const CoordinateView& axis = rows.coordinates[0];
  // The guess would put a value above the axis in the bin for NaN.
  const bool nan_follows = axis.binner.nanflow && !axis.binner.overflow;
  return rows.rank == 1 && rows.regular && rows.bases == nullptr && !rows.offsets.present() &&
         axis.column.is_array() && axis.column.is_float() && axis.binner.stride == 1 &&
         !nan_follows && copies.first == rows.base && copies.cells == axis.binner.extent();
}

}  // namespace

cudaError_t LaunchCount(const Gpu& gpu, const RowsView& rows, const CellMap& map,
                        const PrivateCopies& copies) {
  const uint64_t entries = rows.end - rows.begin;
  const unsigned blocks = BlocksFor(entries, tuning::kPrivateThreads * tuning::kCountItems);
  if (IsIrregular(rows)) {
    return LaunchPrivately(CountPrivately<IrregularRows>, blocks, gpu, IrregularRows{rows}, map,
                           copies);
  }
  if (!IsAlongAxis(rows, copies)) {
    return LaunchPrivately(CountPrivately<RowsView>, blocks, gpu, rows, map, copies);
  }
  CoordinateView axis = rows.coordinates[0];
  axis.column = axis.column.Slice(rows.begin, entries);
  const bool wide = axis.column.type == ColumnType::kFloat64;
  return LaunchWithShared(wide ? CountAlongAxis<double> : CountAlongAxis<float>,
                          std::min<unsigned>(blocks, gpu.multiprocessors * tuning::kAxisBlocks),
                          copies.bytes, gpu, axis, map, copies);
}

}  // namespace binfleet::cuda
