// All-reduce through NCCL. nccl.cc implements this, or no_nccl.cc in a build without its header.
#ifndef BINFLEET_KERNELS_CUDA_COMMUNICATOR_H_
#define BINFLEET_KERNELS_CUDA_COMMUNICATOR_H_

#include <memory>
#include <string>

#include "kernels/backend.h"
#include "kernels/cuda/context.h"

namespace binfleet::cuda {

// Both are called with the device current.
absl::StatusOr<std::string> NewNcclId();
absl::StatusOr<std::unique_ptr<Communicator>> JoinNccl(const Context& context,
                                                       const std::string& id, int rank, int ranks,
                                                       const CancelCheck& wait);

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_COMMUNICATOR_H_
