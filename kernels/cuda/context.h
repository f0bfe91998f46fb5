// What the stores of one backend share: streams, memory and the budget.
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
#include "kernels/cuda/launch.h"
#include "kernels/cuda/runtime.h"
#include "kernels/cuda/staging.h"
#include "kernels/device.h"

namespace binfleet::cuda {

// Thread-safe. All kernels run on one stream, in the order in which they were queued. Methods that
// touch the device are called within the scope that Enter returns.
class Context {
 public:
  static absl::StatusOr<std::unique_ptr<Context>> Open(int ordinal, const BackendOptions& options);

  ~Context();

  // Begins every call into the backend. It also lets go of the owners that kernels have done with.
  absl::StatusOr<DeviceScope> Enter() ABSL_LOCKS_EXCLUDED(mutex_);

  int ordinal() const { return ordinal_; }
  const Gpu& gpu() const { return gpu_; }
  const std::string& model() const { return model_; }
  uint64_t budget() const { return budget_; }
  uint64_t partition_bytes() const;

  // For everything but tiles. It is outside the budget.
  const Pool& working() const { return working_; }
  Staging& staging() { return *staging_; }

  // Zeros, which count against the budget until they are refunded.
  absl::StatusOr<DeviceArray<Word>> AllocateTiles(uint64_t bytes) ABSL_LOCKS_EXCLUDED(mutex_);
  void Refund(uint64_t bytes) ABSL_LOCKS_EXCLUDED(mutex_);

  // A copy in working memory, or null if there are no values.
  template <typename T>
  absl::StatusOr<DeviceArray<T>> Upload(std::span<const T> values) {
    if (values.empty()) return DeviceArray<T>();
    BF_ASSIGN_OR_RETURN(DeviceArray<T> array, working_.Allocate<T>(values.size()));
    BF_RETURN_IF_ERROR(CopyToDevice(array.get(), values.data(), values.size_bytes()));
    return array;
  }

  // Copies once the work that is queued has finished, and waits for that.
  absl::Status Download(void* host, const void* device, size_t bytes) const;

  // Copies memory that no work is writing, without waiting for kernels.
  absl::Status DownloadNow(void* host, const void* device, size_t bytes) const;

  // Keeps `owner` until the work that is queued has finished.
  absl::Status Hold(std::shared_ptr<const void> owner) ABSL_LOCKS_EXCLUDED(mutex_);

  absl::Status Synchronize() ABSL_LOCKS_EXCLUDED(mutex_);

  // Partitions and buckets queue their work one at a time, to share one lot of working memory.
  absl::Mutex& partition_mutex() { return partition_mutex_; }

 private:
  struct Held {
    Event done;
    std::shared_ptr<const void> owner;
  };

  explicit Context(int ordinal) : ordinal_(ordinal) {}

  absl::Status Describe(const BackendOptions& options);
  absl::Status MakeResources(bool claim_memory);
  absl::Status CopyToDevice(void* device, const void* host, size_t bytes);
  absl::Status ReleaseOwners() ABSL_LOCKS_EXCLUDED(mutex_);

  std::optional<DeviceScope> closing_;  // First, so that the rest is destroyed within it.
  int ordinal_;
  Gpu gpu_;
  std::string model_;
  uint64_t budget_ = 0;
  Stream kernel_stream_;
  Stream download_stream_;
  Pool tiles_;
  Pool working_;
  std::optional<Staging> staging_;
  absl::Mutex partition_mutex_;
  absl::Mutex mutex_;
  uint64_t tile_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::deque<Held> held_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_CONTEXT_H_
