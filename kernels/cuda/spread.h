#ifndef BINFLEET_KERNELS_CUDA_SPREAD_H_
#define BINFLEET_KERNELS_CUDA_SPREAD_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "kernels/cuda/context.h"
#include "kernels/cuda/views.h"

namespace binfleet::cuda {

// Sums rows of many weights by group and bin before they go to their cells.
// Returns false, and changes nothing, if that does not pay or there is no memory for it.
absl::StatusOr<bool> AddSummedRows(Context& context, const CellMap& map, const RowsView& rows,
                                   uint64_t groups);

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_SPREAD_H_
