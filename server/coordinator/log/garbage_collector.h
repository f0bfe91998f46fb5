#ifndef BINFLEET_SERVER_COORDINATOR_LOG_GARBAGE_COLLECTOR_H_
#define BINFLEET_SERVER_COORDINATOR_LOG_GARBAGE_COLLECTOR_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "core/clock.h"
#include "server/coordinator/log/log_start.h"
#include "server/store/object_store.h"

namespace binfleet {

// The name of a segment or a checkpoint. Its objects are kept for as long as a copy of this lives.
using ObjectPin = std::shared_ptr<const std::string>;

// Names a fleet's objects, and deletes those that nothing pins. An object is pinned before it is
// written, so age never decides. It leaves those of later runs alone, so the deletions of a deposed
// lead are still right. Thread-safe, and it must outlive its pins.
class GarbageCollector {
 public:
  // The last start is this run's, so no name is given twice. Garbage stays for `keep`.
  GarbageCollector(ObjectStore& store, std::vector<LogStart> starts,
                   absl::Duration keep = absl::ZeroDuration(), const Clock& clock = Clock::Real());

  ObjectStore& store() const { return store_; }

  // An object that every store of this fleet has, and that is never deleted.
  std::string MarkerName() const { return prefix_ + "fleet"; }

  // A name holds the last durable position, so the store shows how far the log must have come.
  void SetSynced(uint64_t position) { synced_ = position; }
  ObjectPin NewName();
  // For a name that the log has. All that it recovers must be pinned before the first Collect.
  // Where the number of `parts` is known, no listing is needed to delete them.
  ObjectPin Pin(const std::string& name, uint32_t parts = 0);
  // Whether `object` is one of a pinned name.
  bool IsPinned(const std::string& object) const;
  // Of the names whose parts are known.
  std::vector<std::string> ListPinned() const;

  // The objects that were named at a position which the log lacks.
  struct Newer {
    std::vector<std::string> objects;
    uint64_t position = 0;  // The highest.
  };
  absl::StatusOr<Newer> ListNewer() const;
  // Leaves such an object, so that later starts find the loss too.
  absl::Status RecordLoss(uint64_t run, uint64_t position) const;

  // Deletes what is due. Call it every kPollInterval.
  absl::Status Collect();

 private:
  struct Pins {
    uint32_t count = 0;
    uint32_t parts = 0;
  };

  // Finds the objects of tasks and checkpoints that were given up.
  absl::Status Sweep() ABSL_LOCKS_EXCLUDED(mutex_);
  void AddGarbage(const std::string& object) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  ObjectStore& store_;
  const std::vector<LogStart> starts_;
  const std::string prefix_;
  const absl::Duration keep_;
  const Clock& clock_;
  std::atomic<uint64_t> synced_ = 0;
  std::atomic<uint64_t> sequence_ = 0;

  mutable absl::Mutex mutex_;
  std::map<std::string, Pins> pins_ ABSL_GUARDED_BY(mutex_);
  std::set<std::string> garbage_ ABSL_GUARDED_BY(mutex_);
  // When each of those is due, in order.
  std::deque<std::pair<MonotonicTime, std::set<std::string>::iterator>> due_
      ABSL_GUARDED_BY(mutex_);
  bool wants_sweep_ ABSL_GUARDED_BY(mutex_) = true;
  MonotonicTime earliest_sweep_ ABSL_GUARDED_BY(mutex_) = -kNever;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_LOG_GARBAGE_COLLECTOR_H_
