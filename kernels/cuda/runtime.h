// The CUDA runtime's errors as statuses, and its resources as owners.
#ifndef BINFLEET_KERNELS_CUDA_RUNTIME_H_
#define BINFLEET_KERNELS_CUDA_RUNTIME_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include "absl/status/statusor.h"
#include "core/status.h"

namespace binfleet::cuda {

// Lack of memory becomes RESOURCE_EXHAUSTED, a GPU or driver that cannot run this build
// FAILED_PRECONDITION, and any other error INTERNAL.
absl::Status ToStatus(cudaError_t error, const char* call);

#define BF_CUDA_STATUS(call) ::binfleet::cuda::ToStatus((call), #call)
#define BF_RETURN_IF_CUDA_ERROR(call) BF_RETURN_IF_ERROR(::binfleet::cuda::ToStatus((call), #call))

// "12.4" for 12040.
std::string FormatVersion(int version);

// Makes a device current for this thread, and in the end restores the one that was.
class DeviceScope {
 public:
  static absl::StatusOr<DeviceScope> Enter(int ordinal);

  DeviceScope(DeviceScope&& other) noexcept : previous_(std::exchange(other.previous_, kNone)) {}
  ~DeviceScope();

 private:
  static constexpr int kNone = -1;

  explicit DeviceScope(int previous) : previous_(previous) {}

  int previous_;
};

// Ignores errors: a destructor cannot return one, and the next CUDA call reports any sticky error.
template <auto Destroy>
struct Destroyer {
  void operator()(auto* handle) const { BF_CUDA_STATUS(Destroy(handle)).IgnoreError(); }
};

template <typename Handle, auto Destroy>
using Owner = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

using Stream = Owner<cudaStream_t, cudaStreamDestroy>;
using Event = Owner<cudaEvent_t, cudaEventDestroy>;
using PinnedBuffer = Owner<char*, cudaFreeHost>;
using DeviceBuffer = Owner<char*, cudaFree>;

absl::StatusOr<Stream> NewStream(unsigned flags, int priority = 0);
absl::StatusOr<Event> NewEvent();
absl::StatusOr<PinnedBuffer> NewPinnedBuffer(size_t bytes);
absl::StatusOr<DeviceBuffer> NewDeviceBuffer(size_t bytes);

// Whether the work before an event, or in a stream, has finished.
absl::StatusOr<bool> IsDone(cudaEvent_t event);
absl::StatusOr<bool> IsDone(cudaStream_t stream);

inline size_t RoundUp(size_t bytes, size_t alignment) {
  return (bytes + alignment - 1) / alignment * alignment;
}

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_RUNTIME_H_
