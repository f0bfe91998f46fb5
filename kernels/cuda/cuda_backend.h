#ifndef BINFLEET_KERNELS_CUDA_CUDA_BACKEND_H_
#define BINFLEET_KERNELS_CUDA_CUDA_BACKEND_H_

#include <memory>

#include "absl/status/statusor.h"
#include "kernels/backend.h"

namespace binfleet::cuda {

// As FindGpus.
absl::StatusOr<int> CountDevices();

absl::StatusOr<std::unique_ptr<Backend>> OpenBackend(int ordinal, const BackendOptions& options);

// Frees all that this process holds on the GPU. Nothing in the process may be using it.
void ReleaseDevice(int ordinal);

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_CUDA_BACKEND_H_
