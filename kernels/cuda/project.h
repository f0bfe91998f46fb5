#ifndef BINFLEET_KERNELS_CUDA_PROJECT_H_
#define BINFLEET_KERNELS_CUDA_PROJECT_H_

#include <span>

#include "absl/status/status.h"
#include "kernels/backend.h"
#include "kernels/cuda/context.h"
#include "kernels/cuda/views.h"

namespace binfleet::cuda {

// Queues the work that writes what `source` gives to the cells `window` of the projection's result
// to `out`, whose Reduced cells start as zeros.
absl::Status ProjectCells(Context& context, const CellMap& map, SourceCells source,
                          const Projection& projection, Run window, Word* out);

// Queues the work that adds what `source` gives to `into`, which has the window's Reduced cells.
absl::Status AddScaledCells(Context& context, const CellMap& map, SourceCells source,
                            const ScaledProjection& scaled, Word* into);

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_PROJECT_H_
