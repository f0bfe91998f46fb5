#include "kernels/cuda/uploader.h"

#include <algorithm>
#include <cstring>
#include <future>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "core/limits.h"
#include "kernels/cuda/tuning.h"

namespace binfleet::cuda {
namespace {

constexpr size_t kAlignment = 256;
// The most that aligning can add: for the coordinates, the group, the weight and the sample.
constexpr size_t kMaxPadding = (kMaxAxes + 3) * kAlignment;

size_t Aligned(size_t bytes) { return RoundUp(bytes, kAlignment); }

// The threads end with the copy. Those of a pool would be missing in a forked child, which would
// hang when it destroys the backend.
void CopyInParts(char* to, const char* from, size_t bytes) {
  const size_t parts =
      std::clamp<size_t>(bytes / tuning::kMinCopyPartBytes, 1, tuning::kCopyThreads);
  const auto copy = [=](size_t part) {
    const size_t begin = bytes * part / parts;
    std::memcpy(to + begin, from + begin, bytes * (part + 1) / parts - begin);
  };
  std::vector<std::future<void>> others;
  for (size_t part = 1; part < parts; ++part) others.push_back(std::async(copy, part));
  copy(0);
  for (const std::future<void>& other : others) other.wait();
}

absl::StatusOr<bool> CanCopyDirectly(const Uploader::Array& array) {
  if (array.bytes < tuning::kMinDirectCopyBytes) return false;
  const char* first = static_cast<const char*>(*array.data);
  for (const char* byte : {first, first + array.bytes - 1}) {
    cudaPointerAttributes attributes;
    BF_RETURN_IF_CUDA_ERROR(cudaPointerGetAttributes(&attributes, byte));
    if (attributes.type != cudaMemoryTypeHost) return false;
  }
  return true;
}

}  // namespace

absl::Status Uploader::AllocateBuffers() {
  const absl::MutexLock lock(&mutex_);
  for (; slots_ < tuning::kUploadSlots; ++slots_) {
    BF_ASSIGN_OR_RETURN(std::unique_ptr<Slot> slot, NewSlot());
    BF_RETURN_IF_ERROR(Prepare(*slot, tuning::kUploadBytes));
    idle_.push_back(std::move(slot));
  }
  return absl::OkStatus();
}

bool Uploader::Fits(size_t row_bytes) { return row_bytes <= tuning::kUploadBytes - kMaxPadding; }

size_t Uploader::RowsPerChunk(size_t row_bytes) {
  if (row_bytes == 0) return SIZE_MAX;
  return std::max<size_t>((tuning::kUploadBytes - kMaxPadding) / row_bytes, 1);
}

absl::Status Uploader::Send(std::span<const Array> arrays, absl::FunctionRef<absl::Status()> use) {
  size_t bytes = 0;
  for (const Array& array : arrays) bytes += Aligned(array.bytes);
  if (bytes == 0) return use();

  BF_ASSIGN_OR_RETURN(std::unique_ptr<Slot> slot, Acquire());
  const absl::Cleanup release = [&] {
    const absl::MutexLock lock(&mutex_);
    idle_.push_back(std::move(slot));
  };
  BF_RETURN_IF_ERROR(Prepare(*slot, bytes));
  absl::Status status = Copy(*slot, arrays);
  if (status.ok()) status = use();
  status.Update(BF_CUDA_STATUS(cudaEventRecord(slot->used.get(), kernel_stream_)));
  return status;
}

absl::StatusOr<std::unique_ptr<Uploader::Slot>> Uploader::NewSlot() {
  auto slot = std::make_unique<Slot>();
  BF_ASSIGN_OR_RETURN(slot->copied, NewEvent());
  BF_ASSIGN_OR_RETURN(slot->used, NewEvent());
  return slot;
}

bool Uploader::HasSlot() const { return !idle_.empty() || slots_ < tuning::kUploadSlots; }

absl::StatusOr<std::unique_ptr<Uploader::Slot>> Uploader::Acquire() {
  const absl::MutexLock lock(&mutex_, absl::Condition(this, &Uploader::HasSlot));
  bool reuse = slots_ == tuning::kUploadSlots;
  if (!reuse && !idle_.empty()) {
    BF_ASSIGN_OR_RETURN(reuse, IsDone(idle_.front()->used.get()));
  }
  if (reuse) {
    std::unique_ptr<Slot> slot = std::move(idle_.front());
    idle_.pop_front();
    return slot;
  }
  BF_ASSIGN_OR_RETURN(std::unique_ptr<Slot> slot, NewSlot());
  ++slots_;
  return slot;
}

// Waiting for the slot's last kernels is what holds back a host that is faster than the device.
absl::Status Uploader::Prepare(Slot& slot, size_t bytes) const {
  BF_RETURN_IF_CUDA_ERROR(cudaEventSynchronize(slot.used.get()));
  if (bytes <= slot.bytes) return absl::OkStatus();
  bytes = std::max(bytes, tuning::kUploadBytes);
  BF_ASSIGN_OR_RETURN(slot.pinned, NewPinnedBuffer(bytes));
  BF_ASSIGN_OR_RETURN(slot.device, pool_.Allocate<char>(bytes));
  slot.bytes = bytes;
  // The memory was allocated in the order of the other stream.
  BF_RETURN_IF_CUDA_ERROR(cudaEventRecord(slot.used.get(), kernel_stream_));
  return BF_CUDA_STATUS(cudaStreamWaitEvent(copy_stream_.get(), slot.used.get()));
}

absl::Status Uploader::Copy(Slot& slot, std::span<const Array> arrays) const {
  const auto copy = [&](size_t at, const void* from, size_t bytes) {
    if (bytes == 0) return absl::OkStatus();
    return BF_CUDA_STATUS(cudaMemcpyAsync(slot.device.get() + at, from, bytes,
                                          cudaMemcpyHostToDevice, copy_stream_.get()));
  };
  // Arrays are packed from the front, to travel in one copy. Pinned ones go straight to the back.
  size_t front = 0;
  size_t back = slot.bytes;
  for (const Array& array : arrays) {
    BF_ASSIGN_OR_RETURN(const bool direct, CanCopyDirectly(array));
    if (direct) {
      back -= Aligned(array.bytes);
      BF_RETURN_IF_ERROR(copy(back, *array.data, array.bytes));
      *array.data = slot.device.get() + back;
    } else {
      CopyInParts(slot.pinned.get() + front, static_cast<const char*>(*array.data), array.bytes);
      *array.data = slot.device.get() + front;
      front += Aligned(array.bytes);
    }
  }
  BF_RETURN_IF_ERROR(copy(0, slot.pinned.get(), front));
  BF_RETURN_IF_CUDA_ERROR(cudaEventRecord(slot.copied.get(), copy_stream_.get()));
  BF_RETURN_IF_CUDA_ERROR(cudaStreamWaitEvent(kernel_stream_, slot.copied.get()));
  if (back == slot.bytes) return absl::OkStatus();
  return BF_CUDA_STATUS(cudaEventSynchronize(slot.copied.get()));  // The caller's memory is in use.
}

}  // namespace binfleet::cuda
