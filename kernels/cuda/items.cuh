// How entries are dealt to threads, and how a thread loads its share of a column.
#ifndef BINFLEET_KERNELS_CUDA_ITEMS_CUH_
#define BINFLEET_KERNELS_CUDA_ITEMS_CUH_

#include <algorithm>
#include <cstdint>

#include "core/column.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/tuning.h"

namespace binfleet::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kAllLanes = ~0U;

using Vector = uint4;                   // The widest load.
using AtomicWord = unsigned long long;  // The one 64-bit integer that CUDA's atomics take.

__device__ inline unsigned Lane() { return threadIdx.x % kWarpSize; }

// Tells the compiler that a pointer is to global memory. An atomic through a generic pointer waits
// for its result, but one through a global pointer does not.
__device__ inline Word* InGlobalMemory(Word* words) {
  __builtin_assume(__isGlobal(words));
  return words;
}

// The entries of one thread. They lie a warp apart, so that a warp's loads coalesce.
struct Items {
  __device__ bool has(int item) const { return item * kWarpSize < left; }
  __device__ uint64_t entry(int item) const { return first + item * kWarpSize; }

  uint64_t first;
  int left;
};

// Distributes [begin, end) over `threads` threads, up to N entries at a time. The lanes of a warp
// make each call together.
template <int N, typename Visitor>
__device__ void ForEachItemsOf(uint64_t thread, uint64_t threads, uint64_t begin, uint64_t end,
                               const Visitor& visit) {
  constexpr uint64_t kPerWarp = kWarpSize * N;
  for (uint64_t start = begin + thread / kWarpSize * kPerWarp; start < end; start += threads * N) {
    const int count = static_cast<int>(end - start < kPerWarp ? end - start : kPerWarp);
    visit(Items{start + Lane(), count - static_cast<int>(Lane())});
  }
}

// ForEachItemsOf, over all threads of the grid.
template <int N, typename Visitor>
__device__ void ForEachItems(uint64_t begin, uint64_t end, const Visitor& visit) {
  ForEachItemsOf<N>(uint64_t{blockIdx.x} * blockDim.x + threadIdx.x,
                    uint64_t{gridDim.x} * blockDim.x, begin, end, visit);
}

template <typename Visitor>
__device__ void ForEachIndex(uint64_t count, const Visitor& visit) {
  ForEachItems<1>(0, count, [&](Items items) {
    if (items.has(0)) visit(items.first);
  });
}

// Blocks that cover `count` entries, as far as a grid reaches.
inline unsigned BlocksFor(uint64_t count, uint64_t per_block) {
  return std::min<uint64_t>((count + per_block - 1) / per_block, INT32_MAX);
}

// Launches a kernel that goes through `count` things with ForEachIndex.
template <typename Kernel, typename... Arguments>
cudaError_t LaunchOver(const Gpu& gpu, uint64_t count, Kernel kernel,
                       const Arguments&... arguments) {
  const unsigned blocks = std::min<unsigned>(BlocksFor(count, tuning::kThreads),
                                             gpu.multiprocessors * tuning::kResidentBlocks);
  kernel<<<blocks, tuning::kThreads, 0, gpu.stream>>>(arguments...);
  return cudaGetLastError();
}

// Out of line, since a switch over all types for every item would swell each kernel.
template <typename T>
__device__ __noinline__ T ValueAt(const Column& column, uint64_t row) {
  return column.At<T>(row);
}

// Input is read once, so it is marked to leave the cache before the cells do.
template <typename From, typename T, int N>
__device__ void LoadAs(const void* array, Items items, T (&values)[N]) {
  const From* data = static_cast<const From*>(array) + items.first;
#pragma unroll
  for (int i = 0; i < N; ++i) values[i] = items.has(i) ? __ldcs(data + i * kWarpSize) : From{};
}

// Loads any column. Arrays of T and of Narrow have all their loads in flight at once.
template <typename Narrow, typename T, int N>
__device__ void Load(const Column& column, Items items, T (&values)[N]) {
  constexpr ColumnType kWide = TypeOf<T>();
  constexpr ColumnType kNarrow = TypeOf<Narrow>();
  if (column.scalar) {
    const T value = column.At<T>(0);
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = value;
  } else if (column.type == kWide) {
    LoadAs<T>(column.data, items, values);
  } else if (column.type == kNarrow) {
    LoadAs<Narrow>(column.data, items, values);
  } else {
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = items.has(i) ? ValueAt<T>(column, items.entry(i)) : 0;
  }
}

// As Load, but bytes are quick too, since booleans and small counts come as those.
template <int N>
__device__ void LoadIntegers(const Column& column, Items items, int64_t (&values)[N]) {
  if (column.type == ColumnType::kUint8) return LoadAs<uint8_t>(column.data, items, values);
  Load<int32_t>(column, items, values);
}

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_ITEMS_CUH_
