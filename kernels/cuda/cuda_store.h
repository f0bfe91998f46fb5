#ifndef BINFLEET_KERNELS_CUDA_CUDA_STORE_H_
#define BINFLEET_KERNELS_CUDA_CUDA_STORE_H_

#include <memory>

#include "kernels/backend.h"
#include "kernels/cuda/context.h"

namespace binfleet::cuda {

absl::StatusOr<std::unique_ptr<CellStore>> NewCudaStore(Context& context,
                                                        std::shared_ptr<const Layout> layout);

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_CUDA_STORE_H_
