#include "kernels/cuda/pool.h"

#include <optional>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "core/bytes.h"
#include "kernels/cuda/free_list.h"

namespace binfleet::cuda {

// Freed bytes can be reused at once, since the stream runs their next user after their last.
class Reservation {
 public:
  Reservation(DeviceBuffer buffer, size_t bytes, size_t alignment)
      : buffer_(std::move(buffer)), alignment_(alignment) {
    free_.Give(0, bytes);
  }

  // Null if there is no room.
  void* Take(size_t bytes) ABSL_LOCKS_EXCLUDED(mutex_) {
    const absl::MutexLock lock(&mutex_);
    const std::optional<uint64_t> offset = free_.Take(RoundUp(bytes, alignment_));
    return offset ? buffer_.get() + *offset : nullptr;
  }

  void Give(void* data, size_t bytes) ABSL_LOCKS_EXCLUDED(mutex_) {
    const absl::MutexLock lock(&mutex_);
    free_.Give(static_cast<char*>(data) - buffer_.get(), RoundUp(bytes, alignment_));
  }

 private:
  const DeviceBuffer buffer_;
  const size_t alignment_;
  absl::Mutex mutex_;
  FreeList free_ ABSL_GUARDED_BY(mutex_);
};

void FreeInOrder::operator()(void* data) const {
  if (reservation != nullptr) {
    reservation->Give(data, bytes);
  } else if (const auto scope = DeviceScope::Enter(ordinal); scope.ok()) {
    BF_CUDA_STATUS(cudaFreeAsync(data, stream)).IgnoreError();
  }
}

absl::StatusOr<Pool> Pool::Create(int ordinal, cudaStream_t stream, uint64_t kept_bytes) {
  const cudaMemPoolProps properties = {
      .allocType = cudaMemAllocationTypePinned,
      .location = {.type = cudaMemLocationTypeDevice, .id = ordinal}};
  cudaMemPool_t handle = nullptr;
  BF_RETURN_IF_CUDA_ERROR(cudaMemPoolCreate(&handle, &properties));
  Pool pool;
  pool.ordinal_ = ordinal;
  pool.stream_ = stream;
  pool.pool_ = Owner<cudaMemPool_t, cudaMemPoolDestroy>(handle);
  BF_RETURN_IF_ERROR(pool.SetKeptBytes(kept_bytes));
  return pool;
}

absl::Status Pool::SetKeptBytes(uint64_t bytes) const {
  return BF_CUDA_STATUS(
      cudaMemPoolSetAttribute(pool_.get(), cudaMemPoolAttrReleaseThreshold, &bytes));
}

absl::StatusOr<Pool> Pool::WithReservation(size_t bytes, size_t alignment) const {
  BF_ASSIGN_OR_RETURN(DeviceBuffer buffer, NewDeviceBuffer(bytes));
  Pool pool = *this;
  pool.reservation_ = std::make_shared<Reservation>(std::move(buffer), bytes, alignment);
  return pool;
}

absl::StatusOr<DeviceArray<void>> Pool::AllocateBytes(size_t bytes) const {
  void* data = reservation_ == nullptr ? nullptr : reservation_->Take(bytes);
  if (data != nullptr) {
    return DeviceArray<void>(data, {ordinal_, stream_, reservation_.get(), bytes});
  }
  const absl::Status status =
      BF_CUDA_STATUS(cudaMallocFromPoolAsync(&data, bytes, pool_.get(), stream_));
  if (status.ok()) return DeviceArray<void>(data, {ordinal_, stream_});
  return Annotate(status, "cannot allocate ", FormatBytes(bytes), " on cuda:", ordinal_);
}

}  // namespace binfleet::cuda
