#ifndef BINFLEET_SERVER_COORDINATOR_FOLLOWER_SEGMENT_CACHE_H_
#define BINFLEET_SERVER_COORDINATOR_FOLLOWER_SEGMENT_CACHE_H_

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "core/clock.h"
#include "server/coordinator/ingest/routed_task.h"

namespace binfleet {

// The changes of the segments that a follower has just written, until their workers fetch them. The
// store has them too, so any may be forgotten. Thread-safe.
class SegmentCache {
 public:
  SegmentCache(uint64_t byte_limit, const Clock& clock) : byte_limit_(byte_limit), clock_(clock) {}

  // For a task whose segment has been written.
  void Insert(const RoutedTask& task);
  void Erase(const std::string& segment);
  // Gives the slice's changes and forgets them, or gives none.
  std::vector<Packet> Take(const worker_pb::Slice& slice);
  // Forgets what no worker has asked for, since it took it from the log. Call it now and then.
  void Expire();

 private:
  struct CachedExtent {
    uint64_t bytes = 0;
    std::vector<Packet> changes;
  };

  void EraseLocked(const std::string& segment) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const uint64_t byte_limit_;
  const Clock& clock_;
  absl::Mutex mutex_;
  // By object and offset.
  std::map<std::pair<std::string, uint64_t>, CachedExtent> extents_ ABSL_GUARDED_BY(mutex_);
  std::deque<std::pair<MonotonicTime, std::string>> by_age_ ABSL_GUARDED_BY(mutex_);  // Segments.
  uint64_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_FOLLOWER_SEGMENT_CACHE_H_
