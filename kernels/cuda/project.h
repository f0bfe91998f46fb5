#ifndef BINFLEET_KERNELS_CUDA_PROJECT_H_
#define BINFLEET_KERNELS_CUDA_PROJECT_H_

#include "absl/status/status.h"
#include "core/projection.h"
#include "kernels/cuda/context.h"
#include "kernels/cuda/tile_table.h"

namespace binfleet::cuda {

// Queues the work that adds the cells `window` of the projection's result to `out`.
absl::Status ProjectTiles(Context& context, TileTable& table, const Projection& projection,
                          Run window, Word* out);

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_PROJECT_H_
