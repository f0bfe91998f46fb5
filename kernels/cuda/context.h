// What the stores of one backend share: streams and memory.
#ifndef BINFLEET_KERNELS_CUDA_CONTEXT_H_
#define BINFLEET_KERNELS_CUDA_CONTEXT_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "kernels/backend.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/pool.h"
#include "kernels/cuda/tile_memory.h"
#include "kernels/cuda/tuning.h"
#include "kernels/cuda/uploader.h"

namespace binfleet::cuda {

// Thread-safe. All kernels run on one stream, in the order in which they were queued. Methods that
// touch the device are called within the scope that Enter returns.
class Context {
 public:
  // Fails unless a kernel runs on the device, and gives the right result.
  static absl::StatusOr<std::unique_ptr<Context>> Open(int ordinal, const BackendOptions& options);

  ~Context();

  // Begins every call into the backend. Also releases what KeepAlive holds for finished kernels.
  absl::StatusOr<DeviceScope> Enter() ABSL_LOCKS_EXCLUDED(mutex_);

  int ordinal() const { return ordinal_; }
  const Gpu& gpu() const { return gpu_; }
  const std::string& model() const { return model_; }
  uint64_t partition_bytes() const;
  uint64_t page_bytes() const;
  uint64_t listed_batch_bytes() const;

  // As Backend::CheckRoom.
  absl::Status CheckRoom(uint64_t bytes);

  TileMemory& tiles() { return *tiles_; }
  Uploader& uploader() { return *uploader_; }

  // Working memory, which is outside the budget. With claim_memory, each has its own reservation.
  const Pool& fill_pool() const { return fill_pool_; }
  const Pool& read_pool() const { return read_pool_; }
  const Pool& flag_pool() const { return flag_pool_; }
  // Only the holder of list_mutex() may use it.
  const Pool& list_pool() const { return list_pool_; }
  absl::Mutex& list_mutex() { return list_mutex_; }
  // Has tuning::kCopyBytes, which only the holder of copy_mutex() may use.
  const Pool& copy_pool() const { return copy_pool_; }
  absl::Mutex& copy_mutex() { return copy_mutex_; }

  // A copy in the pool, or null if there are no values. They must not be in pinned memory.
  template <typename T>
  absl::StatusOr<DeviceArray<T>> Upload(const Pool& pool, std::span<const T> values) {
    if (values.empty()) return DeviceArray<T>();
    BF_ASSIGN_OR_RETURN(DeviceArray<T> array, pool.Allocate<T>(values.size()));
    BF_RETURN_IF_ERROR(UploadTo(values, array.get()));
    return array;
  }

  template <typename T>
  absl::Status UploadTo(std::span<const T> values, T* device) {
    if (values.empty()) return absl::OkStatus();
    if (values.size_bytes() <= tuning::kMaxInlineCopyBytes) {
      return BF_CUDA_STATUS(cudaMemcpyAsync(device, values.data(), values.size_bytes(),
                                            cudaMemcpyHostToDevice, gpu_.stream));
    }
    return uploader_->SendInChunks(values, [&](std::span<const T> chunk, size_t first) {
      return BF_CUDA_STATUS(cudaMemcpyAsync(device + first, chunk.data(), chunk.size_bytes(),
                                            cudaMemcpyDeviceToDevice, gpu_.stream));
    });
  }

  // Copies once the work that is queued has finished, and waits for that.
  absl::Status Download(void* host, const void* device, size_t bytes) const;

  // Copies memory that no work is writing, without waiting for kernels.
  absl::Status DownloadNow(void* host, const void* device, size_t bytes) const;

  // Keeps `owner` until the work that is queued has finished.
  absl::Status KeepAlive(std::shared_ptr<const void> owner) ABSL_LOCKS_EXCLUDED(mutex_);

  absl::Status Synchronize() ABSL_LOCKS_EXCLUDED(mutex_);

  // Partitions and buckets queue their work one at a time, to share one lot of working memory.
  absl::Mutex& partition_mutex() { return partition_mutex_; }

 private:
  struct Held {
    Event done;
    std::shared_ptr<const void> owner;
  };

  explicit Context(int ordinal) : ordinal_(ordinal) {}

  absl::Status Describe(const std::optional<GpuLimits>& limits);
  absl::Status SelfTest() const;
  absl::StatusOr<uint64_t> ChooseBudget(const BackendOptions& options) const;
  absl::Status MakePools(uint64_t budget);
  absl::Status ClaimMemory();
  absl::Status ReleaseOwners() ABSL_LOCKS_EXCLUDED(mutex_);

  std::optional<DeviceScope> closing_;  // First, so that the rest is destroyed within it.
  int ordinal_;
  Gpu gpu_;
  std::string model_;
  Stream kernel_stream_;
  Stream download_stream_;
  std::optional<TileMemory> tiles_;
  Pool working_pool_;  // The pools below start as copies of this one.
  Pool fill_pool_;
  Pool read_pool_;
  Pool flag_pool_;
  Pool copy_pool_;
  Pool list_pool_;
  std::optional<Uploader> uploader_;
  absl::Mutex copy_mutex_;
  absl::Mutex list_mutex_;
  absl::Mutex partition_mutex_;
  absl::Mutex mutex_;
  std::deque<Held> held_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_CONTEXT_H_
