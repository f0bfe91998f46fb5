#ifndef BINFLEET_KERNELS_CUDA_CUDA_BACKEND_H_
#define BINFLEET_KERNELS_CUDA_CUDA_BACKEND_H_

#include <memory>

#include "absl/status/statusor.h"
#include "kernels/backend.h"
#include "kernels/device.h"

namespace binfleet::cuda {

int CountDevices();

absl::StatusOr<std::unique_ptr<Backend>> OpenBackend(int ordinal, const BackendOptions& options);

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_CUDA_BACKEND_H_
