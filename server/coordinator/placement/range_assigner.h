#ifndef BINFLEET_SERVER_COORDINATOR_PLACEMENT_RANGE_ASSIGNER_H_
#define BINFLEET_SERVER_COORDINATOR_PLACEMENT_RANGE_ASSIGNER_H_

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "core/layout.h"
#include "server/coordinator/cluster/worker_table.h"

namespace binfleet {

// Settles kAuto, and refuses a replicated histogram that some worker could never hold.
absl::StatusOr<Placement> ChoosePlacement(Placement wanted, const Layout& layout,
                                          const WorkerTable& workers);

// Shared by the large sharded histograms of one size in a book, so that their ranges lie on the
// same workers, and a likelihood of one against another moves no cells. Thread-safe.
class Colocation {
 public:
  // The first worker that was proposed for the range.
  WorkerId Propose(uint64_t range, WorkerId worker) {
    const absl::MutexLock lock(&mutex_);
    return owners_.try_emplace(range, worker).first->second;
  }

 private:
  absl::Mutex mutex_;
  absl::flat_hash_map<uint64_t, WorkerId> owners_ ABSL_GUARDED_BY(mutex_);
};

// Decides which workers get the cells of one histogram. A seat is one of its ranges if it is
// sharded, and one of its replicas otherwise. A task claims seats while it is staged, and they last
// if it commits. Each claim is released once, so an abandoned task binds no later one. Thread-safe.
class RangeAssigner {
 public:
  // Replicas are taken in turn from `first_turn` on.
  RangeAssigner(const Layout& layout, Placement placement, uint64_t first_turn,
                WorkerTable& workers, Colocation& colocation);

  // Range r holds cells [r << range_shift(), (r + 1) << range_shift()), which are whole tiles.
  int range_shift() const { return range_shift_; }
  uint64_t RangeOf(uint64_t tile) const { return tile >> (range_shift_ - tile_shift_); }

  // Whether its ranges follow the Colocation.
  bool is_colocated() const { return colocation_ != nullptr; }

  // For a sharded histogram. The seat is the range, and this returns its owner.
  absl::StatusOr<WorkerId> ClaimRange(uint64_t range);
  // For a replicated one. The seat is the id of the worker whose turn it is to take a batch.
  absl::StatusOr<WorkerTable::Entry> ClaimReplica();

  void Commit(std::span<const uint64_t> seats);
  void Release(std::span<const uint64_t> seats);

  // Gives a worker the seats of the tiles that the catalog has for it, unless they have an owner.
  void Restore(WorkerId worker, std::span<const uint64_t> tiles);

  // Its seats get new owners when they are next claimed. Call it once it can take no new ones.
  void Forget(WorkerId worker);

 private:
  struct Seat {
    WorkerId owner = 0;  // 0 once it has been forgotten.
    uint32_t claims = 0;
    int64_t claimed_bytes = 0;  // In the workers, until it is committed.
    bool committed = false;
  };

  struct Holding {
    uint64_t seats = 0;
    int64_t claimed_bytes = 0;
  };

  absl::StatusOr<std::vector<WorkerTable::Entry>> Candidates() const;
  void Unclaim(Seat& seat) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<WorkerId> ChooseOwner(uint64_t range) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Claim(uint64_t number, WorkerId owner, uint64_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  WorkerTable& workers_;
  const bool sharded_;
  Colocation* const colocation_;
  const int tile_shift_;
  const int range_shift_;
  const uint64_t range_bytes_;
  const uint64_t block_bytes_;

  absl::Mutex mutex_;
  absl::flat_hash_map<uint64_t, Seat> seats_ ABSL_GUARDED_BY(mutex_);
  std::map<WorkerId, Holding> holdings_ ABSL_GUARDED_BY(mutex_);
  uint64_t turn_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_PLACEMENT_RANGE_ASSIGNER_H_
