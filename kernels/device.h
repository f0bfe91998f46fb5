// Naming a device and opening its backend.
#ifndef BINFLEET_KERNELS_DEVICE_H_
#define BINFLEET_KERNELS_DEVICE_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "kernels/backend.h"

namespace binfleet {

struct Device {
  // "cpu", "cuda", "cuda:N", or "auto": the first GPU if there is one.
  static absl::StatusOr<Device> Parse(const std::string& name);

  std::string name() const;  // "cpu" or "cuda:N"

  bool cuda = false;
  int ordinal = 0;
};

struct BackendOptions {
  // For tiles. 0 means `memory_share` of the memory that is free on a GPU, or of a host's memory.
  uint64_t memory_bytes = 0;
  double memory_share = 0.8;
  // Takes the budget from a GPU at once, so that no other process can take it later.
  bool claim_memory = false;
  // For the CPU backend, the caller's included. 0 means one for each core that it may run on.
  int threads = 0;
};

// 0 where there is no driver, and in a build without CUDA.
int CountGpus();

absl::StatusOr<std::unique_ptr<Backend>> OpenBackend(Device device,
                                                     const BackendOptions& options = {});

}  // namespace binfleet

#endif  // BINFLEET_KERNELS_DEVICE_H_
