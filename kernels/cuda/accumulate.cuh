// Adds a view's entries to cells, directly or through private copies. A view has `begin` and `end`,
// and an overload of
//
//   Produce(view, map, items, targets, values)
//
// that gives each item its cell number, or kDropped, and the Cell to add there.
#ifndef BINFLEET_KERNELS_CUDA_ACCUMULATE_CUH_
#define BINFLEET_KERNELS_CUDA_ACCUMULATE_CUH_

#include <algorithm>
#include <cstdint>

#include "kernels/cuda/cell.cuh"
#include "kernels/cuda/items.cuh"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/tuning.h"

namespace binfleet::cuda {

template <Storage S>
inline constexpr int kItems = IsMean(S) ? tuning::kMeanItems : tuning::kSumItems;

template <Storage S, typename View>
__global__ void __launch_bounds__(tuning::kThreads)
    AddGlobally(const __grid_constant__ View view, const __grid_constant__ CellMap map) {
  ForEachItems<kItems<S>>(view.begin, view.end, [&](Items items) {
    uint64_t targets[kItems<S>];
    Cell<S> values[kItems<S>];
    Produce(view, map, items, targets, values);
    Combine(targets, values);
    if constexpr (S == Storage::kFixedWeight) {
      Word* cells[kItems<S>];
      FixedSums sums[kItems<S>];
#pragma unroll
      for (int i = 0; i < kItems<S>; ++i) {
        cells[i] = map.Expect(targets[i]);
        sums[i] = FixedSums::Read(values[i].words, true);
      }
      WarpAtomicAdd(cells, sums);
    } else {
#pragma unroll
      for (int i = 0; i < kItems<S>; ++i) WarpAtomicAdd(map.Expect(targets[i]), values[i]);
    }
  });
}

// The block's shared memory, cleared.
template <typename T>
__device__ T* ClearShared(uint32_t count) {
  extern __shared__ ulonglong2 shared[];
  T* words = reinterpret_cast<T*>(shared);
  for (uint32_t i = threadIdx.x; i < count; i += blockDim.x) words[i] = 0;
  __syncthreads();
  return words;
}

// Copies are interleaved, so that lanes keep to their own banks: cell c of copy k is number
// c * copies + k.
template <typename T>
__device__ T* ClearCopies(const PrivateCopies& copies) {
  return ClearShared<T>(copies.bytes / sizeof(T));
}

// Whether the copies hold `target`. They hold every reserved cell that the batch can reach.
__device__ inline bool Holds(const PrivateCopies& copies, uint64_t target, bool& missed) {
  const bool held = target - copies.first < copies.cells;
  missed |= !held & (target != kDropped);
  return held;
}

// Whether the warp's items are worth combining, as far as the first show. With a copy for each lane
// that takes a bin which every item hits, and otherwise two neighbours that meet.
template <int N>
__device__ bool IsHot(const PrivateCopies& copies, const uint64_t (&targets)[N]) {
  if (copies.copies >= kWarpSize) return __all_sync(kAllLanes, targets[0] == targets[1]);
  const auto own = static_cast<uint32_t>(targets[0]);
  const uint32_t next = __shfl_sync(kAllLanes, own, Lane() + 1);
  const bool meets = own == next || targets[0] == targets[1];
  return __any_sync(kAllLanes, meets && targets[0] != kDropped);
}

template <Storage S, typename View>
__global__ void __launch_bounds__(tuning::kPrivateThreads)
    AddPrivately(const __grid_constant__ View view, const __grid_constant__ CellMap map,
                 const __grid_constant__ PrivateCopies copies) {
  Word* words = ClearCopies<Word>(copies);
  const uint32_t cell_stride = Cell<S>::kWords * copies.copies;
  // Each warp starts at another copy, since Combine leaves a hot bin's sum with the first lane.
  const uint32_t copy = (threadIdx.x + threadIdx.x / kWarpSize) & (copies.copies - 1);
  Word* own = words + copy * Cell<S>::kWords;
  bool missed = false;
  ForEachItems<kItems<S>>(view.begin, view.end, [&](Items items) {
    uint64_t targets[kItems<S>];
    Cell<S> values[kItems<S>];
    Produce(view, map, items, targets, values);
    if (IsHot(copies, targets)) Combine(targets, values);
#pragma unroll
    for (int i = 0; i < kItems<S>; ++i) {
      if (!Holds(copies, targets[i], missed)) continue;
      const auto cell = static_cast<uint32_t>(targets[i] - copies.first);
      SharedAtomicAdd(own + cell * cell_stride, values[i], copies.paired);
    }
  });
  if (missed) map.ReportMiss();
  __syncthreads();
  for (uint32_t cell = threadIdx.x; cell < copies.cells; cell += blockDim.x) {
    Cell<S> sum = {};
#pragma unroll 1
    for (uint32_t k = 0; k < copies.copies; ++k) {
      const uint32_t next = (k + cell) & (copies.copies - 1);
      sum.Add(Cell<S>::Read(words + cell * cell_stride + next * Cell<S>::kWords));
    }
    if (sum.empty()) continue;
    if (Word* into = map.Expect(copies.first + cell)) AtomicAdd(InGlobalMemory(into), sum);
  }
}

template <typename Kernel>
cudaError_t AllowShared(Kernel* kernel, const Gpu& gpu) {
  return cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                              static_cast<int>(gpu.shared_bytes));
}

// Launches blocks that may each take all of a multiprocessor's shared memory.
template <typename... Arguments>
cudaError_t LaunchWithShared(void (*kernel)(Arguments...), dim3 blocks, size_t bytes,
                             const Gpu& gpu, const Arguments&... arguments) {
  constexpr size_t kBytesWithoutAsking = 48 << 10;
  if (bytes > kBytesWithoutAsking) {
    if (const cudaError_t error = AllowShared(kernel, gpu); error != cudaSuccess) return error;
  }
  kernel<<<blocks, tuning::kPrivateThreads, bytes, gpu.stream>>>(arguments...);
  return cudaGetLastError();
}

// Launches up to `wanted` blocks, one for each multiprocessor at most.
template <typename View, typename Target>
cudaError_t LaunchPrivately(void (*kernel)(View, Target, PrivateCopies), unsigned wanted,
                            const Gpu& gpu, const View& view, const Target& target,
                            const PrivateCopies& copies) {
  return LaunchWithShared(kernel, std::min<unsigned>(wanted, gpu.multiprocessors), copies.bytes,
                          gpu, view, target, copies);
}

template <typename View>
cudaError_t AccumulateGlobally(const Gpu& gpu, const View& view, const CellMap& map,
                               unsigned threads = tuning::kThreads, size_t shared_bytes = 0) {
  return VisitStorage(map.storage, [&](auto storage) {
    constexpr Storage kStorage = decltype(storage)::value;
    const unsigned blocks = BlocksFor(view.end - view.begin, threads * kItems<kStorage>);
    AddGlobally<kStorage><<<blocks, threads, shared_bytes, gpu.stream>>>(view, map);
    return cudaGetLastError();
  });
}

template <typename View>
cudaError_t Accumulate(const Gpu& gpu, const View& view, const CellMap& map,
                       const PrivateCopies& copies) {
  if (copies.copies == 0) return AccumulateGlobally(gpu, view, map);
  return VisitStorage(map.storage, [&](auto storage) {
    constexpr Storage kStorage = decltype(storage)::value;
    if constexpr (IsFixed(kStorage)) {
      return cudaErrorInvalidValue;  // They have slabs instead.
    } else {
      const unsigned blocks =
          BlocksFor(view.end - view.begin, tuning::kPrivateThreads * kItems<kStorage>);
      return LaunchPrivately(AddPrivately<kStorage, View>, blocks, gpu, view, map, copies);
    }
  });
}

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_ACCUMULATE_CUH_
