#ifndef BINFLEET_SERVER_COORDINATOR_SHARDS_HOME_PLANNER_H_
#define BINFLEET_SERVER_COORDINATOR_SHARDS_HOME_PLANNER_H_

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "server/protocol/log_position.h"

namespace binfleet {

// Packs shards into the workers' memory. Those that are placed first have the first choice, and a
// shard stays where it is whenever it can. It moves nothing itself.
class HomePlanner {
 public:
  struct Shard {
    uint64_t bytes = 0;
    WorkerId home = 0;       // Where it is; 0 if nowhere.
    WorkerId preferred = 0;  // Where it should go otherwise.
    bool planned = false;
    WorkerId target = 0;  // Where it is to be; 0 if it has no room.
  };

  // The shards must outlive the planner.
  HomePlanner(const std::map<WorkerId, uint64_t>& budgets, std::span<Shard> shards);

  // All of the group, or none. Returns the bytes that are missing for that, or 0.
  uint64_t PlaceTogether(std::vector<size_t> group);
  // At its home, or else where it displaces the fewest bytes.
  void Place(size_t shard);
  void KeepAtHome(size_t shard);

 private:
  struct Worker {
    uint64_t room = 0;       // Less the planned shards.
    uint64_t unplanned = 0;  // The bytes of the others that are there now.
  };

  void Begin(Shard& shard);
  bool TryOn(WorkerId worker, Shard& shard);
  bool TryElsewhere(Shard& shard);
  uint64_t TryGroup(std::span<const size_t> group, bool keep_homes);

  std::map<WorkerId, Worker> workers_;
  const std::span<Shard> shards_;
};

// Whether shards of these sizes fit into empty workers with these budgets.
bool FitsInto(std::span<const uint64_t> sizes, std::span<const uint64_t> budgets);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_SHARDS_HOME_PLANNER_H_
