// Host data on its way to the device. It goes through a few pairs of pinned and device buffers, on
// a stream of its own, so that one chunk is packed and another copied while kernels read a third.
#ifndef BINFLEET_KERNELS_CUDA_UPLOADER_H_
#define BINFLEET_KERNELS_CUDA_UPLOADER_H_

#include <algorithm>
#include <cstddef>
#include <deque>
#include <memory>
#include <span>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "kernels/cuda/pool.h"

namespace binfleet::cuda {

// Thread-safe.
class Uploader {
 public:
  struct Array {
    const void** data;  // Points to the host's array, and is changed to point to the copy.
    size_t bytes;
  };

  Uploader(const Pool& pool, cudaStream_t kernel_stream, Stream copy_stream)
      : pool_(pool), kernel_stream_(kernel_stream), copy_stream_(std::move(copy_stream)) {}

  // Allocates all buffers now, and not when they are first needed. Call it before any Send.
  absl::Status AllocateBuffers() ABSL_LOCKS_EXCLUDED(mutex_);

  // Whether a row of this size fits in a buffer. For one that does not, Send allocates a larger.
  static bool Fits(size_t row_bytes);

  // How many rows of this size go in one Send. At least one.
  static size_t RowsPerChunk(size_t row_bytes);

  // Copies the arrays, for the work that `use` queues on the kernels' stream. The host's arrays are
  // free once it returns. `use` must not call Send.
  absl::Status Send(std::span<const Array> arrays, absl::FunctionRef<absl::Status()> use)
      ABSL_LOCKS_EXCLUDED(mutex_);

  // Sends values in chunks. `use` gets each chunk's copy, and the position of its first value.
  template <typename T, typename Use>
  absl::Status SendInChunks(std::span<const T> values, const Use& use) {
    const size_t step = RowsPerChunk(sizeof(T));
    for (size_t first = 0; first < values.size(); first += step) {
      const size_t count = std::min(step, values.size() - first);
      const void* data = &values[first];
      const Array array = {&data, count * sizeof(T)};
      BF_RETURN_IF_ERROR(Send(
          {&array, 1}, [&] { return use(std::span(static_cast<const T*>(data), count), first); }));
    }
    return absl::OkStatus();
  }

 private:
  struct Slot {
    size_t bytes = 0;
    PinnedBuffer pinned;
    DeviceArray<char> device;
    Event copied;
    Event used;
  };

  static absl::StatusOr<std::unique_ptr<Slot>> NewSlot();
  absl::StatusOr<std::unique_ptr<Slot>> Acquire() ABSL_LOCKS_EXCLUDED(mutex_);
  bool HasSlot() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Prepare(Slot& slot, size_t bytes) const;
  absl::Status Copy(Slot& slot, std::span<const Array> arrays) const;

  const Pool& pool_;
  cudaStream_t kernel_stream_;
  Stream copy_stream_;
  absl::Mutex mutex_;
  std::deque<std::unique_ptr<Slot>> idle_ ABSL_GUARDED_BY(mutex_);  // The longest idle first.
  size_t slots_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_UPLOADER_H_
