#include "kernels/device/device.h"

#include <unistd.h>

#include <cstdlib>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "core/status.h"
#include "kernels/cpu/cpu_backend.h"
#ifdef BINFLEET_WITH_CUDA
#include "kernels/cuda/cuda_backend.h"
#endif

namespace binfleet {

#ifndef BINFLEET_WITH_CUDA
constexpr char kNoCuda[] = "this build has no CUDA; build where nvcc is on the PATH";
#endif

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

absl::StatusOr<int> FindGpus() {
#ifdef BINFLEET_WITH_CUDA
  return cuda::CountDevices();
#else
  const bool has_driver = access("/dev/nvidiactl", F_OK) == 0;
  return has_driver ? absl::FailedPreconditionError(kNoCuda) : absl::NotFoundError(kNoCuda);
#endif
}

absl::StatusOr<std::unique_ptr<Backend>> OpenBackend(Device device, const BackendOptions& options) {
  if (!device.cuda) return cpu::OpenBackend(options);
#ifdef BINFLEET_WITH_CUDA
  return cuda::OpenBackend(device.ordinal, options);
#else
  return absl::FailedPreconditionError(kNoCuda);
#endif
}

OpenDevice OpenBestDevice(const BackendOptions& options) {
  std::vector<absl::Status> passed_over;
  const absl::StatusOr<int> gpus = FindGpus();
  if (!gpus.ok() && !absl::IsNotFound(gpus.status())) passed_over.push_back(gpus.status());
#ifdef BINFLEET_WITH_CUDA
  for (Device gpu = {.cuda = true}; gpu.ordinal < gpus.value_or(0); ++gpu.ordinal) {
    auto backend = OpenBackend(gpu, options);
    if (backend.ok()) return {gpu, *std::move(backend), std::move(passed_over)};
    passed_over.push_back(backend.status());
    cuda::ReleaseDevice(gpu.ordinal);
  }
#endif
  return {Device(), cpu::OpenBackend(options), std::move(passed_over)};
}

void LoadKernelsEagerly() {
  for (const char* name : {"CUDA_MODULE_LOADING", "CUDA_MODULE_DATA_LOADING"}) {
    setenv(name, "EAGER", /*replace=*/1);
  }
}

}  // namespace binfleet
