#include "kernels/cuda/runtime.h"

#include <cuda.h>
#include <dlfcn.h>

#include "core/bytes.h"

namespace binfleet::cuda {
namespace {

// The runtime reports device 0 for a thread that has no device, and restoring that would create a
// context on a GPU that this process may not use. Only the driver API can tell the two apart.
bool ThreadHasDevice() {
  static auto* const get_current = [] {
    void* driver = dlopen("libcuda.so.1", RTLD_LAZY);
    return reinterpret_cast<decltype(&cuCtxGetCurrent)>(
        driver == nullptr ? nullptr : dlsym(driver, "cuCtxGetCurrent"));
  }();
  CUcontext context = nullptr;
  return get_current != nullptr && get_current(&context) == CUDA_SUCCESS && context != nullptr;
}

absl::StatusOr<bool> Answer(cudaError_t query) {
  if (query == cudaErrorNotReady) return false;
  BF_RETURN_IF_ERROR(ToStatus(query, "earlier work on the GPU"));
  return true;
}

// What to do about an error that says that this build cannot run here. Empty for any other.
std::string RemedyFor(cudaError_t error) {
  const std::string version = FormatVersion(CUDART_VERSION);
  switch (error) {
    case cudaErrorInsufficientDriver:
    case cudaErrorUnsupportedPtxVersion:
    case cudaErrorCallRequiresNewerDriver:
      return absl::StrCat("update the driver to one for CUDA ", version,
                          ", or build binfleet with the driver's version of CUDA");
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorInvalidDeviceFunction:
    case cudaErrorJitCompilerNotFound:
      return "build binfleet with this GPU's compute capability in CMAKE_CUDA_ARCHITECTURES, and "
             "with a version of CUDA that supports it";
    case cudaErrorJitCompilationDisabled:
      return "unset CUDA_DISABLE_PTX_JIT";
    default:
      return "";
  }
}

}  // namespace

std::string FormatVersion(int version) {
  return absl::StrCat(version / 1000, ".", version % 1000 / 10);
}

absl::Status ToStatus(cudaError_t error, const char* call) {
  if (error == cudaSuccess) return absl::OkStatus();
  cudaGetLastError();  // Clears the error, or the next launch would report it.
  const absl::string_view text = call;
  const std::string message =
      absl::StrCat("CUDA: ", cudaGetErrorString(error), " in ", text.substr(0, text.find('(')));
  if (error == cudaErrorMemoryAllocation) return absl::ResourceExhaustedError(message);
  const std::string remedy = RemedyFor(error);
  if (remedy.empty()) return absl::InternalError(message);
  return absl::FailedPreconditionError(absl::StrCat(message, "; ", remedy));
}

absl::StatusOr<DeviceScope> DeviceScope::Enter(int ordinal) {
  int previous = kNone;
  if (ThreadHasDevice()) BF_RETURN_IF_CUDA_ERROR(cudaGetDevice(&previous));
  if (previous == ordinal) return DeviceScope(kNone);
  BF_RETURN_IF_CUDA_ERROR(cudaSetDevice(ordinal));
  return DeviceScope(previous);
}

DeviceScope::~DeviceScope() {
  if (previous_ != kNone) BF_CUDA_STATUS(cudaSetDevice(previous_)).IgnoreError();
}

absl::StatusOr<Stream> NewStream(unsigned flags, int priority) {
  cudaStream_t stream = nullptr;
  BF_RETURN_IF_CUDA_ERROR(cudaStreamCreateWithPriority(&stream, flags, priority));
  return Stream(stream);
}

absl::StatusOr<Event> NewEvent() {
  cudaEvent_t event = nullptr;
  BF_RETURN_IF_CUDA_ERROR(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  return Event(event);
}

absl::StatusOr<PinnedBuffer> NewPinnedBuffer(size_t bytes) {
  void* data = nullptr;
  BF_RETURN_IF_CUDA_ERROR(cudaMallocHost(&data, bytes));
  return PinnedBuffer(static_cast<char*>(data));
}

absl::StatusOr<DeviceBuffer> NewDeviceBuffer(size_t bytes) {
  void* data = nullptr;
  BF_RETURN_IF_ERROR(
      Annotate(BF_CUDA_STATUS(cudaMalloc(&data, bytes)), "cannot claim ", FormatBytes(bytes)));
  return DeviceBuffer(static_cast<char*>(data));
}

absl::StatusOr<bool> IsDone(cudaEvent_t event) { return Answer(cudaEventQuery(event)); }
absl::StatusOr<bool> IsDone(cudaStream_t stream) { return Answer(cudaStreamQuery(stream)); }

}  // namespace binfleet::cuda
