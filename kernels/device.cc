#include "kernels/device.h"

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "core/status.h"
#include "kernels/cpu/cpu_backend.h"
#ifdef BINFLEET_WITH_CUDA
#include "kernels/cuda/cuda_backend.h"
#endif

namespace binfleet {

absl::StatusOr<Device> Device::Parse(const std::string& name) {
  if (name == "cpu") return Device{};
  if (name == "cuda") return Device{.cuda = true};
  if (name == "auto") return Device{.cuda = CountGpus() > 0};
  absl::string_view rest = name;
  int ordinal = 0;
  if (absl::ConsumePrefix(&rest, "cuda:") && absl::SimpleAtoi(rest, &ordinal) && ordinal >= 0) {
    return Device{.cuda = true, .ordinal = ordinal};
  }
  return Invalid("unknown device '", name, "'; use auto, cpu, cuda or cuda:N");
}

std::string Device::name() const { return cuda ? absl::StrCat("cuda:", ordinal) : "cpu"; }

int CountGpus() {
#ifdef BINFLEET_WITH_CUDA
  return cuda::CountDevices();
#else
  return 0;
#endif
}

absl::StatusOr<std::unique_ptr<Backend>> OpenBackend(Device device, const BackendOptions& options) {
  if (!device.cuda) return cpu::OpenBackend(options);
#ifdef BINFLEET_WITH_CUDA
  return cuda::OpenBackend(device.ordinal, options);
#else
  return absl::FailedPreconditionError("this build has no CUDA; build where nvcc is on the PATH");
#endif
}

}  // namespace binfleet
