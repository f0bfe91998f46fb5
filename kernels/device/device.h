// Naming a device and opening its backend.
#ifndef BINFLEET_KERNELS_DEVICE_DEVICE_H_
#define BINFLEET_KERNELS_DEVICE_DEVICE_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/backend.h"

namespace binfleet {

struct Device {
  // "cpu", "cuda", "cuda:N", or "auto": the first GPU if there is one.
  static absl::StatusOr<Device> Parse(const std::string& name);

  std::string name() const;  // "cpu" or "cuda:N"

  friend bool operator==(Device, Device) = default;

  bool cuda = false;
  int ordinal = 0;
};

// How many GPUs the driver offers, or why there are none: NOT_FOUND if there is no driver either.
absl::StatusOr<int> FindGpus();
inline int CountGpus() { return FindGpus().value_or(0); }

// For a GPU, it fails unless a kernel runs there and gives the right result.
absl::StatusOr<std::unique_ptr<Backend>> OpenBackend(Device device,
                                                     const BackendOptions& options = {});

struct OpenDevice {
  Device device;
  std::unique_ptr<Backend> backend;
  std::vector<absl::Status> passed_over;  // Why other devices were not taken.
};

// Opens the first GPU that works, or else the CPU. Nothing else in the process may use a GPU.
OpenDevice OpenBestDevice(const BackendOptions& options);

// Has CUDA load all kernels at its start, since loading one at its first launch needs free memory.
// It sets an environment variable, so call it before CUDA is used and before threads are started.
void LoadKernelsEagerly();

}  // namespace binfleet

#endif  // BINFLEET_KERNELS_DEVICE_DEVICE_H_
