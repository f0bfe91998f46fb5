#ifndef BINFLEET_SERVER_COORDINATOR_PLACEMENT_COLOCATION_H_
#define BINFLEET_SERVER_COORDINATOR_PLACEMENT_COLOCATION_H_

#include <cstdint>

#include "absl/container/btree_map.h"
#include "absl/synchronization/mutex.h"
#include "core/check.h"
#include "server/protocol/log_position.h"

namespace binfleet {

// Shared by the large sharded histograms of one size in a book, so that their ranges lie in the
// same shards, and a likelihood of one against another moves no cells. Thread-safe.
class Colocation {
 public:
  // Returns the first shard that was proposed for the range, among the histograms that have it.
  // Each call is undone by one Release.
  ShardId Propose(uint64_t range, ShardId shard) {
    const absl::MutexLock lock(&mutex_);
    Proposal& first = ranges_.try_emplace(range, Proposal{shard}).first->second;
    ++first.users;
    return first.shard;
  }

  void Release(uint64_t range) {
    const absl::MutexLock lock(&mutex_);
    const auto found = ranges_.find(range);
    BF_CHECK(found != ranges_.end());
    if (--found->second.users == 0) ranges_.erase(found);
  }

 private:
  struct Proposal {
    ShardId shard;
    uint32_t users = 0;
  };

  absl::Mutex mutex_;
  absl::btree_map<uint64_t, Proposal> ranges_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_PLACEMENT_COLOCATION_H_
