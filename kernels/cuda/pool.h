// Device memory that is allocated and freed in the order of one stream.
#ifndef BINFLEET_KERNELS_CUDA_POOL_H_
#define BINFLEET_KERNELS_CUDA_POOL_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>

#include "absl/status/statusor.h"
#include "kernels/cuda/runtime.h"

namespace binfleet::cuda {

class Reservation;

struct FreeInOrder {
  void operator()(void* data) const;

  int ordinal = 0;
  cudaStream_t stream = nullptr;
  Reservation* reservation = nullptr;  // Null for memory from the driver's pool.
  size_t bytes = 0;
};

// Device memory that is freed in stream order, so it may be dropped while kernels still use it.
template <typename T>
using DeviceArray = std::unique_ptr<T, FreeInOrder>;

// Allocates without synchronising the device. Thread-safe. It must outlive its arrays.
class Pool {
 public:
  // The pool returns to the driver whatever free memory it holds beyond `kept_bytes`.
  static absl::StatusOr<Pool> Create(int ordinal, cudaStream_t stream, uint64_t kept_bytes);

  absl::Status SetKeptBytes(uint64_t bytes) const;

  // A pool that reserves `bytes` of the device now, and falls back to this pool when they are used
  // up. The driver's own pool is no reservation: the driver may reclaim its cached memory.
  absl::StatusOr<Pool> WithReservation(size_t bytes, size_t alignment = 256) const;

  // Both need a count above zero.
  template <typename T>
  absl::StatusOr<DeviceArray<T>> Allocate(size_t count) const {
    BF_ASSIGN_OR_RETURN(DeviceArray<void> array, AllocateBytes(count * sizeof(T)));
    const FreeInOrder deleter = array.get_deleter();
    return DeviceArray<T>(static_cast<T*>(array.release()), deleter);
  }

  template <typename T>
  absl::StatusOr<DeviceArray<T>> AllocateZeros(size_t count) const {
    BF_ASSIGN_OR_RETURN(DeviceArray<T> array, Allocate<T>(count));
    BF_RETURN_IF_CUDA_ERROR(cudaMemsetAsync(array.get(), 0, count * sizeof(T), stream_));
    return array;
  }

 private:
  absl::StatusOr<DeviceArray<void>> AllocateBytes(size_t bytes) const;

  int ordinal_ = 0;
  cudaStream_t stream_ = nullptr;
  std::shared_ptr<std::remove_pointer_t<cudaMemPool_t>> pool_;
  std::shared_ptr<Reservation> reservation_;
};

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_POOL_H_
