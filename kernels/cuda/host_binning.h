// The fallback for fills when the device has no working memory. Rows that were binned on the host
// need only the upload buffers.
#ifndef BINFLEET_KERNELS_CUDA_HOST_BINNING_H_
#define BINFLEET_KERNELS_CUDA_HOST_BINNING_H_

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "core/batch.h"
#include "core/layout.h"

namespace binfleet::cuda {

bool IsOnHost(const Events& events);

// Bins events that are on the host, and passes them on in pieces. Some cells may be kDropped.
absl::Status BinOnHost(const Layout& layout, const Events& events,
                       absl::FunctionRef<absl::Status(const Entries&)> scatter);

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_HOST_BINNING_H_
