#include "kernels/cuda/tile_memory.h"

#include <algorithm>
#include <optional>

#include "core/bytes.h"
#include "kernels/cuda/tuning.h"

namespace binfleet::cuda {
namespace {

// Hash tables take under 64 bytes for each tile, and 96 while one grows. A histogram that has
// several tiles has tiles of 4 KiB or more. So tables never need more than this part of a budget.
constexpr uint64_t kBudgetPerTableByte = 40;
// Compaction moves bytes through the end of the buffer, since a copy must not overlap its source.
constexpr uint64_t kMoveBytes = 8 << 20;

uint64_t Capacity(uint64_t budget) { return budget + budget / kBudgetPerTableByte; }

}  // namespace

uint64_t TileMemory::ClaimedBytes(uint64_t budget) { return Capacity(budget) + kMoveBytes; }

uint64_t TileMemory::LargestBudget(uint64_t bytes) {
  return (bytes - std::min(bytes, kMoveBytes)) / (kBudgetPerTableByte + 1) * kBudgetPerTableByte;
}

absl::Status TileMemory::Claim() {
  BF_ASSIGN_OR_RETURN(buffer_, NewDeviceBuffer(RoundUp(ClaimedBytes(budget()), kAlignment)));
  const absl::MutexLock lock(&mutex_);
  free_.Give(0, Capacity(budget()));
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<TileMemory::Allocation>> TileMemory::Allocate(uint64_t bytes,
                                                                             uint64_t charge) {
  auto allocation = std::make_unique<Allocation>(*this, bytes);  // It outlives the lock.
  const absl::MutexLock lock(&mutex_);
  BF_RETURN_IF_ERROR(budget_.Take(charge));
  allocation->charged_ = charge;
  if (buffer_ != nullptr) {
    BF_RETURN_IF_ERROR(Place(*allocation));
  } else {
    BF_ASSIGN_OR_RETURN(allocation->pooled_, pool_.Allocate<char>(bytes));
    allocation->data_ = allocation->pooled_.get();
  }
  return allocation;
}

absl::StatusOr<std::unique_ptr<TileMemory::Allocation>> TileMemory::AllocateZeros(uint64_t bytes,
                                                                                  uint64_t charge) {
  BF_ASSIGN_OR_RETURN(std::unique_ptr<Allocation> allocation, Allocate(bytes, charge));
  BF_RETURN_IF_CUDA_ERROR(cudaMemsetAsync(allocation->data_, 0, bytes, stream_));
  return allocation;
}

absl::Status TileMemory::Place(Allocation& allocation) {
  std::optional<uint64_t> offset = free_.Take(allocation.bytes_);
  if (!offset) {
    BF_RETURN_IF_ERROR(Compact());
    offset = free_.Take(allocation.bytes_);
  }
  if (!offset) return absl::InternalError("hash tables have outgrown the memory that is theirs");
  allocation.data_ = buffer_.get() + *offset;
  placed_.emplace(allocation.data_, &allocation);
  return absl::OkStatus();
}

absl::Status TileMemory::Compact() {
  ++compactions_;
  char* end = buffer_.get();
  std::map<char*, Allocation*> moved;
  for (auto next = placed_.begin(); next != placed_.end();) {
    // Neighbours move as one.
    char* const from = next->first;
    uint64_t bytes = 0;
    for (; next != placed_.end() && next->first == from + bytes; ++next) {
      Allocation& allocation = *next->second;
      allocation.data_ = end + bytes;
      moved.emplace_hint(moved.end(), allocation.data_, &allocation);
      bytes += allocation.bytes_;
    }
    if (from != end) BF_RETURN_IF_ERROR(MoveDown({from, bytes}, end));
    end += bytes;
  }
  placed_ = std::move(moved);
  const uint64_t used = end - buffer_.get();
  free_ = {};
  free_.Give(used, Capacity(budget()) - used);
  return absl::OkStatus();
}

absl::Status TileMemory::MoveDown(std::span<const char> from, char* to) const {
  char* const spare = buffer_.get() + RoundUp(Capacity(budget()), kAlignment);
  for (size_t done = 0; done < from.size(); done += kMoveBytes) {
    const size_t bytes = std::min(kMoveBytes, from.size() - done);
    BF_RETURN_IF_CUDA_ERROR(
        cudaMemcpyAsync(spare, &from[done], bytes, cudaMemcpyDeviceToDevice, stream_));
    BF_RETURN_IF_CUDA_ERROR(
        cudaMemcpyAsync(to + done, spare, bytes, cudaMemcpyDeviceToDevice, stream_));
  }
  return absl::OkStatus();
}

void TileMemory::Free(Allocation& allocation) {
  const absl::MutexLock lock(&mutex_);
  budget_.Release(allocation.charged_);
  if (!is_claimed()) {
    // A page's successor comes at once, and mapping its memory anew would take as long as the
    // merge.
    const uint64_t used = budget_.used();
    pool_.SetKeptBytes(used + std::min(used, tuning::kKeptPageBytes)).IgnoreError();
  }
  if (placed_.erase(allocation.data_) != 0) {
    free_.Give(allocation.data_ - buffer_.get(), allocation.bytes_);
  }
}

}  // namespace binfleet::cuda
