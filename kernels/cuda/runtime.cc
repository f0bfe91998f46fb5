#include "kernels/cuda/runtime.h"

#include <cuda.h>
#include <dlfcn.h>

#include "core/bytes.h"

namespace binfleet::cuda {
namespace {

// The runtime says "device 0" for a thread that has none, and to restore that would create a
// context on a GPU that this process may have no business with. Only the driver can tell.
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

}  // namespace

absl::Status ToStatus(cudaError_t error, const char* call) {
  if (error == cudaSuccess) return absl::OkStatus();
  cudaGetLastError();  // Clears it, or the next launch would be blamed.
  const absl::string_view text = call;
  return {
      error == cudaErrorMemoryAllocation ? absl::StatusCode::kResourceExhausted
                                         : absl::StatusCode::kInternal,
      absl::StrCat("CUDA: ", cudaGetErrorString(error), " in ", text.substr(0, text.find('(')))};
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

absl::StatusOr<bool> IsDone(cudaEvent_t event) { return Answer(cudaEventQuery(event)); }
absl::StatusOr<bool> IsDone(cudaStream_t stream) { return Answer(cudaStreamQuery(stream)); }

void FreeInOrder::operator()(void* data) const {
  const auto scope = DeviceScope::Enter(ordinal);
  if (scope.ok()) BF_CUDA_STATUS(cudaFreeAsync(data, stream)).IgnoreError();
}

absl::StatusOr<Pool> Pool::Create(int ordinal, cudaStream_t stream, uint64_t kept_bytes) {
  const cudaMemPoolProps properties = {
      .allocType = cudaMemAllocationTypePinned,
      .location = {.type = cudaMemLocationTypeDevice, .id = ordinal}};
  cudaMemPool_t handle = nullptr;
  BF_RETURN_IF_CUDA_ERROR(cudaMemPoolCreate(&handle, &properties));
  Pool pool;
  pool.pool_.reset(handle);
  pool.free_ = {ordinal, stream};
  BF_RETURN_IF_CUDA_ERROR(
      cudaMemPoolSetAttribute(handle, cudaMemPoolAttrReleaseThreshold, &kept_bytes));
  return pool;
}

absl::StatusOr<void*> Pool::AllocateBytes(size_t bytes) const {
  void* data = nullptr;
  const absl::Status status =
      BF_CUDA_STATUS(cudaMallocFromPoolAsync(&data, bytes, pool_.get(), free_.stream));
  if (status.ok()) return data;
  return Annotate(status, "cannot allocate ", FormatBytes(bytes), " on cuda:", free_.ordinal);
}

}  // namespace binfleet::cuda
