// The CUDA runtime's errors as statuses, and its resources as owners.
#ifndef BINFLEET_KERNELS_CUDA_RUNTIME_H_
#define BINFLEET_KERNELS_CUDA_RUNTIME_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

#include "absl/status/statusor.h"
#include "core/status.h"

namespace binfleet::cuda {

// Lack of memory becomes RESOURCE_EXHAUSTED, and any other error INTERNAL.
absl::Status ToStatus(cudaError_t error, const char* call);

#define BF_CUDA_STATUS(call) ::binfleet::cuda::ToStatus((call), #call)
#define BF_RETURN_IF_CUDA_ERROR(call) BF_RETURN_IF_ERROR(::binfleet::cuda::ToStatus((call), #call))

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

// A destructor has nobody to tell of an error, and one that lasts is reported by the next call.
template <auto Destroy>
struct Destroyer {
  void operator()(auto* handle) const { BF_CUDA_STATUS(Destroy(handle)).IgnoreError(); }
};

template <typename Handle, auto Destroy>
using Owner = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

using Stream = Owner<cudaStream_t, cudaStreamDestroy>;
using Event = Owner<cudaEvent_t, cudaEventDestroy>;
using PinnedBuffer = Owner<char*, cudaFreeHost>;

absl::StatusOr<Stream> NewStream(unsigned flags, int priority = 0);
absl::StatusOr<Event> NewEvent();
absl::StatusOr<PinnedBuffer> NewPinnedBuffer(size_t bytes);

// Whether the work before an event, or in a stream, has finished.
absl::StatusOr<bool> IsDone(cudaEvent_t event);
absl::StatusOr<bool> IsDone(cudaStream_t stream);

struct FreeInOrder {
  void operator()(void* data) const;

  int ordinal = 0;
  cudaStream_t stream = nullptr;
};

// Device memory that is freed in stream order, so it may be dropped while kernels still use it.
template <typename T>
using DeviceArray = std::unique_ptr<T, FreeInOrder>;

// Allocates in the order of one stream, without synchronising the device.
class Pool {
 public:
  // It gives back to the driver what it holds beyond `kept_bytes`.
  static absl::StatusOr<Pool> Create(int ordinal, cudaStream_t stream, uint64_t kept_bytes);

  // Both need a count above zero.
  template <typename T>
  absl::StatusOr<DeviceArray<T>> Allocate(size_t count) const {
    BF_ASSIGN_OR_RETURN(void* data, AllocateBytes(count * sizeof(T)));
    return DeviceArray<T>(static_cast<T*>(data), free_);
  }

  template <typename T>
  absl::StatusOr<DeviceArray<T>> AllocateZeros(size_t count) const {
    BF_ASSIGN_OR_RETURN(DeviceArray<T> array, Allocate<T>(count));
    BF_RETURN_IF_CUDA_ERROR(cudaMemsetAsync(array.get(), 0, count * sizeof(T), free_.stream));
    return array;
  }

 private:
  absl::StatusOr<void*> AllocateBytes(size_t bytes) const;

  Owner<cudaMemPool_t, cudaMemPoolDestroy> pool_;
  FreeInOrder free_;
};

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_RUNTIME_H_
