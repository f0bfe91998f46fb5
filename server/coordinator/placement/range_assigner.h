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
#include "server/coordinator/placement/colocation.h"

namespace binfleet {

// Resolves kAuto, and refuses a replicated histogram that some worker could never hold.
absl::StatusOr<Placement> ChoosePlacement(Placement wanted, const Layout& layout,
                                          const WorkerTable& workers);

// Decides which workers get the cells of one histogram. It assigns units: ranges if the histogram
// is sharded, and replicas otherwise. A task claims units while it is staged, and their assignments
// last if it commits. Each claim is released once, so an abandoned task leaves none. Thread-safe.
class RangeAssigner {
 public:
  // Replicas are taken in turn from `first_turn` on.
  RangeAssigner(const Layout& layout, Placement placement, uint64_t first_turn,
                WorkerTable& workers, Colocation& colocation);

  // Range r holds cells [r << range_shift(), (r + 1) << range_shift()), which are whole tiles.
  int range_shift() const { return range_shift_; }
  uint64_t RangeOf(uint64_t tile) const { return tile >> (range_shift_ - tile_shift_); }

  const WorkerTable& workers() const { return workers_; }

  // Whether its ranges follow the Colocation.
  bool is_colocated() const { return colocation_ != nullptr; }

  // For a sharded histogram. The unit is the range, and this returns its owner.
  absl::StatusOr<WorkerId> ClaimRange(uint64_t range);
  // For a replicated one. The unit is the id of the worker whose turn it is to take a batch.
  absl::StatusOr<WorkerTable::Entry> ClaimReplica();

  void Commit(std::span<const uint64_t> units);
  void Release(std::span<const uint64_t> units);

  // Gives a worker the units of the tiles that the log has for it, unless they have an owner.
  void Restore(WorkerId worker, std::span<const uint64_t> tiles);

  // The worker's units get new owners when they are next claimed. Call it once it can take no new
  // ones.
  void UnassignWorker(WorkerId worker);

 private:
  struct Assignment {
    WorkerId owner = 0;  // 0 after UnassignWorker.
    uint32_t claims = 0;
    int64_t claimed_bytes = 0;  // In the worker table, until it is committed.
    bool committed = false;
  };

  struct WorkerLoad {
    uint64_t units = 0;
    int64_t claimed_bytes = 0;
  };

  absl::StatusOr<std::vector<WorkerTable::Entry>> Candidates() const;
  void Unclaim(Assignment& assignment) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<WorkerId> ChooseOwner(uint64_t range) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Claim(uint64_t unit, WorkerId owner, uint64_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  WorkerTable& workers_;
  const bool sharded_;
  Colocation* const colocation_;
  const int tile_shift_;
  const int range_shift_;
  const uint64_t range_bytes_;
  const uint64_t block_bytes_;

  absl::Mutex mutex_;
  absl::flat_hash_map<uint64_t, Assignment> assignments_ ABSL_GUARDED_BY(mutex_);
  std::map<WorkerId, WorkerLoad> loads_ ABSL_GUARDED_BY(mutex_);
  uint64_t turn_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_PLACEMENT_RANGE_ASSIGNER_H_
