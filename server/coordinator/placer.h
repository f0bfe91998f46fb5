#ifndef BINFLEET_SERVER_COORDINATOR_PLACER_H_
#define BINFLEET_SERVER_COORDINATOR_PLACER_H_

#include <cstdint>
#include <map>
#include <set>
#include <span>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "core/layout.h"
#include "server/coordinator/roster.h"

namespace binfleet {

// Settles kAuto, and refuses a replicated histogram that some worker could never hold.
absl::StatusOr<Placement> ChoosePlacement(Placement wanted, const Layout& layout,
                                          const Roster& roster);

// Decides which workers get the cells of one histogram. Thread-safe.
class Placer {
 public:
  Placer(const Layout& layout, const Roster& roster);

  // Sharded. Range r holds cells [r << range_shift(), (r + 1) << range_shift()), which are whole
  // tiles. It gets its owner when first claimed, and keeps it once a task has committed it. Each
  // claim is released once, so a task that failed on a full worker is placed anew when it returns.
  int range_shift() const { return range_shift_; }
  absl::StatusOr<WorkerId> Claim(uint64_t range);
  void Commit(std::span<const uint64_t> ranges);
  void Release(std::span<const uint64_t> ranges);

  // Replicated. The worker whose turn it is to take a batch.
  absl::StatusOr<Roster::Entry> NextReplica();

  // Call it after the worker has left the roster.
  void Forget(WorkerId worker);

 private:
  struct Range {
    WorkerId owner = 0;  // 0 once it has been forgotten.
    uint32_t claims = 0;
    bool committed = false;
  };

  absl::StatusOr<std::vector<Roster::Entry>> PresentWorkers() const;
  absl::StatusOr<WorkerId> ChooseOwner() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Roster& roster_;
  const int range_shift_;
  const uint64_t block_bytes_;

  absl::Mutex mutex_;
  absl::flat_hash_map<uint64_t, Range> ranges_ ABSL_GUARDED_BY(mutex_);
  std::map<WorkerId, uint64_t> owned_ ABSL_GUARDED_BY(mutex_);
  std::set<WorkerId> replicas_ ABSL_GUARDED_BY(mutex_);
  uint64_t turn_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_PLACER_H_
