// The kernels of a projection.
#include "kernels/cuda/launch.h"
#include "kernels/cuda/project.cuh"
#include "kernels/projecting.h"

namespace binfleet::cuda {
namespace {

template <Storage S>
__global__ void WriteTotals(const Total<S>* totals, uint64_t count, Word* out) {
  ForEachIndex(count, [&](uint64_t i) { totals[i].Write(out, i); });
}

__global__ void MoveCells(CellMap map, const Move* moves, size_t count, Word* out) {
  const uint32_t step = CellFormat::Reduced(map.storage).compensated ? 2 : 1;
  for (size_t m = blockIdx.x; m < count; m += gridDim.x) {
    const Move move = moves[m];
    const Word* from = map.Find(move.cells.first);
    if (from == nullptr) continue;
    Word* into = out + move.place * map.cell_words * step;
    for (uint32_t i = threadIdx.x; i < move.cells.count * map.cell_words; i += blockDim.x) {
      into[i * step] = from[i];
    }
  }
}

}  // namespace

cudaError_t LaunchProject(const Gpu& gpu, const ProjectionView& view, const PrivateCopies& copies,
                          Word* totals) {
  return VisitStorage(view.source.storage, [&](auto storage) {
    using Sum = Total<decltype(storage)::value>;
    const unsigned blocks = BlocksFor(view.cells, tuning::kStretchCells);
    return LaunchPrivately(SumTiles<decltype(storage)::value, Sum>, blocks, gpu, view,
                           reinterpret_cast<Sum*>(totals), copies);
  });
}

cudaError_t LaunchWriteTotals(const Gpu& gpu, const Word* totals, ReducedCells out) {
  return VisitStorage(out.storage, [&](auto storage) {
    constexpr Storage kStorage = decltype(storage)::value;
    return LaunchOver(gpu, out.count, WriteTotals<kStorage>,
                      reinterpret_cast<const Total<kStorage>*>(totals), out.count, out.words);
  });
}

cudaError_t LaunchMove(const Gpu& gpu, const CellMap& map, const Move* moves, size_t count,
                       Word* out) {
  MoveCells<<<BlocksFor(count, 1), tuning::kThreads, 0, gpu.stream>>>(map, moves, count, out);
  return cudaGetLastError();
}

}  // namespace binfleet::cuda
