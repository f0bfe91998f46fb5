#ifndef BINFLEET_KERNELS_CUDA_BUCKETS_H_
#define BINFLEET_KERNELS_CUDA_BUCKETS_H_

#include "absl/status/status.h"
#include "kernels/cuda/context.h"
#include "kernels/cuda/views.h"

namespace binfleet::cuda {

// Gives the buckets their slots, and counts through them, in pieces that fit the working memory. If
// the device has no room for that, it adds the entries as they come.
absl::Status CountInBuckets(Context& context, const CellMap& map, RowsView rows, Buckets buckets);

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_BUCKETS_H_
