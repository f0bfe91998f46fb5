#include "kernels/cuda/cuda_backend.h"

#include <cuda_runtime_api.h>

namespace binfleet::cuda {

int CountDevices() {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}

absl::StatusOr<std::unique_ptr<Backend>> OpenBackend(int /*ordinal*/,
                                                     const BackendOptions& /*options*/) {
  return absl::UnimplementedError("the CUDA backend has no host side yet");
}

}  // namespace binfleet::cuda
