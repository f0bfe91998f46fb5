// Adds a view's entries to the tiles that are there, and lists the others. See accumulate.cuh.
#ifndef BINFLEET_KERNELS_CUDA_ADD_OR_LIST_CUH_
#define BINFLEET_KERNELS_CUDA_ADD_OR_LIST_CUH_

#include "kernels/cuda/accumulate.cuh"

namespace binfleet::cuda {

template <Storage S, typename View>
__global__ void __launch_bounds__(tuning::kThreads)
    AddOrListEntries(const __grid_constant__ View view, const __grid_constant__ CellMap map,
                     const __grid_constant__ Unplaced rest) {
  ForEachItems<kItems<S>>(view.begin, view.end, [&](Items items) {
    uint64_t targets[kItems<S>];
    Cell<S> values[kItems<S>];
    Produce(view, map, items, targets, values);
    Combine(targets, values);
    unsigned listed[kItems<S>];  // The lanes whose entry has no tile.
    uint32_t count = 0;
    for (int i = 0; i < kItems<S>; ++i) {
      Word* cell = targets[i] == kDropped ? nullptr : map.Find(targets[i]);
      WarpAtomicAdd(cell, values[i]);
      listed[i] = __ballot_sync(kAllLanes, cell == nullptr && targets[i] != kDropped);
      count += __popc(listed[i]);
    }
    if (count == 0) return;
    // One atomic takes the places for the whole warp.
    uint32_t next = __shfl_sync(kAllLanes, Lane() == 0 ? atomicAdd(rest.count, count) : 0, 0);
    for (int i = 0; i < kItems<S>; next += __popc(listed[i++])) {
      if ((listed[i] >> Lane() & 1) == 0) continue;
      const uint32_t place = next + __popc(listed[i] & ((1U << Lane()) - 1));
      rest.list.numbers[place] = targets[i];
      for (int k = 0; k < Cell<S>::kWords; ++k) rest.list.cell(place)[k] = values[i].words[k];
    }
  });
}

template <typename View>
cudaError_t AddOrList(const Gpu& gpu, const View& view, const CellMap& map, const Unplaced& rest) {
  return VisitStorage(map.storage, [&](auto storage) {
    constexpr Storage kStorage = decltype(storage)::value;
    const unsigned blocks = BlocksFor(view.end - view.begin, tuning::kThreads * kItems<kStorage>);
    AddOrListEntries<kStorage><<<blocks, tuning::kThreads, 0, gpu.stream>>>(view, map, rest);
    return cudaGetLastError();
  });
}

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_ADD_OR_LIST_CUH_
