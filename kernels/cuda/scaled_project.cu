// The kernels of a ScaledProjection, and of a Computation.
#include "kernels/computing.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/project.cuh"

namespace binfleet::cuda {
namespace {

__global__ void ComputeCells(const __grid_constant__ ComputationView view) {
  ForEachIndex(view.count, [&](uint64_t i) { view.Compute(i); });
}

}  // namespace

cudaError_t LaunchAddProjection(const Gpu& gpu, const ProjectionView& view, Reduction reduction,
                                const PrivateCopies& copies, Word* into) {
  return VisitScaledTotal(view.source.storage, reduction, [&](auto storage, auto total) {
    using Sum = decltype(total);
    const unsigned blocks = BlocksFor(view.cells, tuning::kStretchCells);
    return LaunchPrivately(SumTiles<decltype(storage)::value, Sum>, blocks, gpu, view,
                           reinterpret_cast<Sum*>(into), copies);
  });
}

cudaError_t LaunchCompute(const Gpu& gpu, const ComputationView& view) {
  return LaunchOver(gpu, view.count, ComputeCells, view);
}

}  // namespace binfleet::cuda
