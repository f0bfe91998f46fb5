// The kernels that add whole cells: those of Sums, and those of a projection's source.
#include "core/projection.h"
#include "kernels/cuda/accumulate.cuh"
#include "kernels/cuda/launch.h"

namespace binfleet::cuda {
namespace {

__device__ uint64_t CellAt(const SumsView& sums, uint64_t position) {
  uint64_t run = 0;
  for (uint64_t left = sums.run_count; left > 1; left -= left / 2) {
    if (position >= sums.runs[run + left / 2].position) run += left / 2;
  }
  return sums.runs[run].cell + (position - sums.runs[run].position);
}

__device__ __noinline__ uint64_t TargetOf(const ProjectionView& view, uint64_t cell) {
  const uint64_t block = cell < view.cells_per_block ? 0 : cell / view.cells_per_block;
  if (block >= view.blocks || view.bases[block] == kDropped) return kDropped;
  const uint64_t offset = cell - block * view.cells_per_block;
  const uint64_t target = view.bases[block] + ProjectOffset(view.axes, view.rank, offset);
  return target - view.first < view.count ? target : kDropped;
}

}  // namespace

template <Storage S, int N>
__device__ void Produce(const SumsView& sums, Items items, uint64_t (&targets)[N],
                        Cell<S> (&values)[N]) {
#pragma unroll
  for (int i = 0; i < N; ++i) {
    const uint64_t position = items.entry(i);
    values[i] = items.has(i) ? Cell<S>::Read(sums.words + (position - sums.begin) * CellWords(S))
                             : Cell<S>{};
    targets[i] = values[i].empty() ? kDropped : CellAt(sums, position);
  }
}

template <Storage S, int N>
__device__ void Produce(const ProjectionView& view, Items items, uint64_t (&targets)[N],
                        Cell<S> (&values)[N]) {
  const int shift = view.source.tile_shift;
  const Word* words = nullptr;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    values[i] = {};
    if (!items.has(i)) continue;
    const uint64_t within = items.entry(i) & ((uint64_t{1} << shift) - 1);
    if (i == 0 || within < kWarpSize) {  // Otherwise the item is in the tile of the last.
      targets[i] = (view.tiles[items.entry(i) >> shift] << shift) + within;
      words = view.source.Find(targets[i]);
    } else {
      targets[i] = targets[i - 1] + kWarpSize;
      words += kWarpSize * CellWords(S);
    }
    values[i] = Cell<S>::Read(words);
  }
#pragma unroll
  for (int i = 0; i < N; ++i) {
    targets[i] = values[i].empty() ? kDropped : TargetOf(view, targets[i]);
  }
}

cudaError_t LaunchAdd(const Gpu& gpu, const SumsView& sums, const CellMap& map) {
  return AccumulateGlobally(gpu, sums, map);
}

cudaError_t LaunchProject(const Gpu& gpu, const ProjectionView& projection, const CellMap& map,
                          const PrivateCopies& copies) {
  return Accumulate(gpu, projection, map, copies);
}

}  // namespace binfleet::cuda
