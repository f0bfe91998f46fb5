// The kernels that enter and copy tiles.
#include "kernels/cuda/cell.cuh"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/tuning.h"

namespace binfleet::cuda {
namespace {

__global__ void Insert(const TileSlot* slots, size_t count, CellMap map) {
  ForEachIndex(count, [&](uint64_t index) {
    const TileSlot slot = slots[index];
    uint64_t i = map.FirstSlot(slot.tile);
    while (atomicCAS(reinterpret_cast<AtomicWord*>(&map.slots[i].words), 0,
                     reinterpret_cast<AtomicWord>(slot.words)) != 0) {
      i = map.NextSlot(i);
    }
    map.slots[i].tile = slot.tile;
  });
}

__global__ void Gather(CellMap map, const uint64_t* tiles, size_t count, Word* out) {
  const uint32_t tile_words = map.cell_words << map.tile_shift;
  for (size_t t = blockIdx.x; t < count; t += gridDim.x) {
    const Word* words = map.Find(tiles[t] << map.tile_shift);
    if (words == nullptr) continue;
    for (uint32_t i = threadIdx.x; i < tile_words; i += blockDim.x) {
      out[t * tile_words + i] = words[i];
    }
  }
}

}  // namespace

cudaError_t LaunchInsert(const Gpu& gpu, const TileSlot* slots, size_t count, const CellMap& map) {
  return LaunchOver(gpu, count, Insert, slots, count, map);
}

cudaError_t LaunchGather(const Gpu& gpu, const CellMap& map, const uint64_t* tiles, size_t count,
                         Word* out) {
  Gather<<<BlocksFor(count, 1), tuning::kThreads, 0, gpu.stream>>>(map, tiles, count, out);
  return cudaGetLastError();
}

}  // namespace binfleet::cuda
