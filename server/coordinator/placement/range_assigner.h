#ifndef BINFLEET_SERVER_COORDINATOR_PLACEMENT_RANGE_ASSIGNER_H_
#define BINFLEET_SERVER_COORDINATOR_PLACEMENT_RANGE_ASSIGNER_H_

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "core/layout.h"
#include "server/coordinator/placement/colocation.h"
#include "server/coordinator/placement/shard_chooser.h"

namespace binfleet {

// Resolves kAuto, and refuses a replicated histogram that some worker could never hold.
absl::StatusOr<Placement> ChoosePlacement(Placement wanted, const Layout& layout,
                                          const WorkerTable& workers);

// Range r of a histogram holds cells [r << shift, (r + 1) << shift), which are whole tiles.
int RangeShift(const Layout& layout);

Run TilesOfRange(const Layout& layout, uint64_t range);

// What the ranges would take if all their tiles were dense.
uint64_t DenseBytes(const Layout& layout, std::span<const uint64_t> ranges);

// Decides which shards get the cells of one histogram. It assigns units: ranges if the histogram is
// sharded, and replicas otherwise. A task claims units while it is staged, and their assignments
// last for good if it commits. Each claim is released once, so an abandoned task leaves none.
// Thread-safe.
class RangeAssigner {
 public:
  // Replicas are taken in turn from `first_turn` on.
  RangeAssigner(const Layout& layout, Placement placement, uint64_t first_turn,
                ShardChooser& shards, Colocation& colocation);

  int range_shift() const { return range_shift_; }
  uint64_t largest_budget() const { return shards_.table().largest_budget(); }
  // Whether its ranges follow the Colocation.
  bool is_colocated() const { return colocation_ != nullptr; }

  // For a sharded histogram. The unit is the range, and this returns its shard.
  absl::StatusOr<ShardId> ClaimRange(uint64_t range);
  // Sets the owners of those ranges that are committed, and leaves the others. Such a range needs
  // no claim: it keeps its shard until the histogram is removed, and then no task of it commits.
  void FindCommitted(std::span<const uint64_t> ranges, std::span<ShardId> owners);
  // For a replicated one. The unit is the shard whose turn it is to take a batch.
  absl::StatusOr<ShardId> ClaimReplica();

  // Another claim on a unit. False unless it is assigned to that shard.
  bool Reclaim(uint64_t unit, ShardId owner);
  bool IsCommitted(uint64_t unit);  // For one that is claimed.
  void Commit(std::span<const uint64_t> units);
  void Release(std::span<const uint64_t> units);

  // Gives a shard the units of the ranges that the log has for it, unless they have an owner.
  void Restore(ShardId shard, std::span<const uint64_t> ranges);
  // For a histogram that has been removed. Open tasks' units go when they are released.
  void Uncommit();

 private:
  struct Assignment {
    ShardId owner = 0;
    WorkerId claimed_on = 0;  // Until it is committed, its bytes are claimed on this worker.
    uint32_t claims = 0;
    bool committed = false;
  };

  const ShardTable::Room& ChooseWorker(const ShardTable::Spread& spread)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // A shard there with a replica, or 0.
  ShardId ReplicaOn(const ShardTable::Room& room) const ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  void Assign(uint64_t unit, ShardId owner, WorkerId worker) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Unassign(uint64_t unit, Assignment& assignment) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Unclaim(Assignment& assignment) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  ShardChooser& shards_;
  const bool sharded_;
  Colocation* const colocation_;
  const int range_shift_;
  const int64_t unit_bytes_;

  absl::Mutex mutex_;
  absl::flat_hash_map<uint64_t, Assignment> assignments_ ABSL_GUARDED_BY(mutex_);
  std::map<ShardId, uint64_t> units_ ABSL_GUARDED_BY(mutex_);
  std::map<WorkerId, uint64_t> claimed_bytes_ ABSL_GUARDED_BY(mutex_);
  uint64_t turn_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_PLACEMENT_RANGE_ASSIGNER_H_
