// Decides which shards are in which worker's memory.
#ifndef BINFLEET_SERVER_COORDINATOR_SHARDS_HOME_SCHEDULER_H_
#define BINFLEET_SERVER_COORDINATOR_SHARDS_HOME_SCHEDULER_H_

#include <list>
#include <vector>

#include "server/coordinator/shards/shard_map.h"

namespace binfleet {

// The shards that one read needs in memory at once.
struct ShardDemand {
  std::vector<ShardKey> shards;
  absl::Status refusal;  // Why the latest plan has no room for them.
};

// Plans afresh, and takes the steps that are possible now. A shard that must make way is only
// marked as leaving, since it has to be saved first. Returns whether all is as planned, with no
// shard waiting for room.
//
// In order, memory goes to: reads, the oldest first; shards whose checkpoint is due; books in use,
// those in memory first; and idle books, the longest idle last.
bool ScheduleHomes(ShardMap& map, std::list<ShardDemand>& demands, MonotonicTime now);

// For a fleet with no log to rebuild from: a shard moves only off a draining worker, and only into
// memory that is free.
bool ScheduleDrains(ShardMap& map);

// Starts one move from the fullest worker to the emptiest, if that evens them out enough.
bool Rebalance(ShardMap& map);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_SHARDS_HOME_SCHEDULER_H_
