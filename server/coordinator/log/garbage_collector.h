#ifndef BINFLEET_SERVER_COORDINATOR_LOG_GARBAGE_COLLECTOR_H_
#define BINFLEET_SERVER_COORDINATOR_LOG_GARBAGE_COLLECTOR_H_

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "absl/synchronization/mutex.h"
#include "server/store/object_store.h"

namespace binfleet {

// The name of a segment or a checkpoint. Its objects are kept for as long as a copy of this lives.
using ObjectPin = std::shared_ptr<const std::string>;

// Names a fleet's objects, and deletes those that nothing pins. An object is pinned before it is
// written, so age never decides. Thread-safe, and it must outlive its pins.
class GarbageCollector {
 public:
  // `run` is the incarnation of this start of the coordinator, so that no name is given twice.
  GarbageCollector(ObjectStore& store, uint64_t fleet, uint64_t run);

  ObjectStore& store() const { return store_; }

  // An object that every store of this fleet has, and that is never deleted.
  std::string MarkerName() const { return prefix_ + "fleet"; }

  ObjectPin NewName();
  // For a name that the log has recovered. All must be pinned before the first Collect.
  ObjectPin Pin(const std::string& name);

  // Whether `object` is one of a pinned name.
  bool IsPinned(const std::string& object) const;
  // The runs that have objects in the store.
  absl::StatusOr<std::set<uint64_t>> ListRuns() const;

  // Whether a pin has been released since the last Collect.
  bool has_garbage() const;
  absl::Status Collect();

 private:
  ObjectStore& store_;
  const std::string prefix_;
  const uint64_t run_;

  mutable absl::Mutex mutex_;
  uint64_t sequence_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<std::string, uint32_t> pins_ ABSL_GUARDED_BY(mutex_);
  bool has_garbage_ ABSL_GUARDED_BY(mutex_) = true;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_LOG_GARBAGE_COLLECTOR_H_
