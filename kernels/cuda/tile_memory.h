#ifndef BINFLEET_KERNELS_CUDA_TILE_MEMORY_H_
#define BINFLEET_KERNELS_CUDA_TILE_MEMORY_H_

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "kernels/cuda/free_list.h"
#include "kernels/cuda/pool.h"
#include "kernels/memory_budget.h"

namespace binfleet::cuda {

// The memory of a device's tiles and pages, within a budget, and of the hash tables that find
// tiles.
//
// Once claimed, it is one buffer, in which any tiles that fit the budget can be allocated: if the
// free bytes are scattered, the buffer is compacted. Otherwise it comes from the driver as it is
// needed. Thread-safe.
class TileMemory {
 public:
  class Allocation {
   public:
    Allocation(TileMemory& memory, uint64_t bytes) : memory_(memory), bytes_(bytes) {}
    Allocation(const Allocation&) = delete;
    Allocation& operator=(const Allocation&) = delete;
    ~Allocation() { memory_.Free(*this); }

    // Compaction changes the address, so the caller holds address_mutex() until its work is queued.
    template <typename T>
    T* data() const {
      return reinterpret_cast<T*>(data_);
    }
    uint64_t bytes() const { return bytes_; }

   private:
    friend class TileMemory;

    TileMemory& memory_;
    const uint64_t bytes_;
    uint64_t charged_ = 0;
    char* data_ = nullptr;
    DeviceArray<char> pooled_;  // Null in a claimed buffer.
  };

  // What Claim takes for a budget, and the largest budget whose claim fits in `bytes`.
  static uint64_t ClaimedBytes(uint64_t budget);
  static uint64_t LargestBudget(uint64_t bytes);

  TileMemory(int ordinal, cudaStream_t stream, Pool pool, uint64_t budget)
      : stream_(stream), pool_(std::move(pool)), budget_(absl::StrCat("cuda:", ordinal), budget) {}

  // Call it before any allocation.
  absl::Status Claim() ABSL_LOCKS_EXCLUDED(mutex_);

  bool is_claimed() const { return buffer_ != nullptr; }
  uint64_t budget() const { return budget_.limit(); }
  absl::Status Check(uint64_t bytes) const { return budget_.Check(bytes); }

  // These may compact, so the caller holds address_mutex() exclusively. Tables do not count against
  // the budget, and pages are not zeroed.
  absl::StatusOr<std::unique_ptr<Allocation>> AllocatePage(uint64_t bytes) {
    return Allocate(RoundUp(bytes, kAlignment), bytes);
  }
  absl::StatusOr<std::unique_ptr<Allocation>> AllocateTiles(uint64_t bytes) {
    return AllocateZeros(bytes, bytes);
  }
  absl::StatusOr<std::unique_ptr<Allocation>> AllocateTable(uint64_t bytes) {
    return AllocateZeros(RoundUp(bytes, kAlignment), 0);
  }

  // While it is held, shared or not, no other thread moves an allocation.
  absl::Mutex& address_mutex() { return address_mutex_; }

  // Counts compactions, each of which makes earlier addresses stale. Requires address_mutex().
  uint64_t compactions() const { return compactions_; }

 private:
  static constexpr uint64_t kAlignment = 128;  // A cache line. Every tile's size is a multiple.

  absl::StatusOr<std::unique_ptr<Allocation>> Allocate(uint64_t bytes, uint64_t charge)
      ABSL_LOCKS_EXCLUDED(mutex_);
  absl::StatusOr<std::unique_ptr<Allocation>> AllocateZeros(uint64_t bytes, uint64_t charge)
      ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status Place(Allocation& allocation) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Compact() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status MoveDown(std::span<const char> from, char* to) const;
  void Free(Allocation& allocation) ABSL_LOCKS_EXCLUDED(mutex_);

  cudaStream_t stream_;
  const Pool pool_;
  MemoryBudget budget_;
  DeviceBuffer buffer_;  // Null unless it is claimed.

  absl::Mutex address_mutex_ ABSL_ACQUIRED_BEFORE(mutex_);
  uint64_t compactions_ = 0;

  absl::Mutex mutex_;
  FreeList free_ ABSL_GUARDED_BY(mutex_);
  std::map<char*, Allocation*> placed_ ABSL_GUARDED_BY(mutex_);  // In the buffer, by address.
};

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_TILE_MEMORY_H_
