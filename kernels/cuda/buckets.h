#ifndef BINFLEET_KERNELS_CUDA_BUCKETS_H_
#define BINFLEET_KERNELS_CUDA_BUCKETS_H_

#include "absl/status/status.h"
#include "kernels/cuda/context.h"
#include "kernels/cuda/views.h"

namespace binfleet::cuda {

// Allocates the buckets' slots and counts the entries through them, in pieces that fit the working
// memory. If the device has no room, it falls back to global atomics.
absl::Status CountInBuckets(Context& context, const CellMap& map, RowsView rows, Buckets buckets);

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_BUCKETS_H_
