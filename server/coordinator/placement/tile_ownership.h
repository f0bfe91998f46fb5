#ifndef BINFLEET_SERVER_COORDINATOR_PLACEMENT_TILE_OWNERSHIP_H_
#define BINFLEET_SERVER_COORDINATOR_PLACEMENT_TILE_OWNERSHIP_H_

#include <cstdint>
#include <map>
#include <vector>

#include "core/tile_set.h"
#include "server/protocol/log_position.h"

namespace binfleet {

// Which worker has which tiles of one book, and what they are charged there. Not thread-safe.
class TileOwnership {
 public:
  // One worker's part of one histogram.
  struct Shard {
    TileSet tiles;
    uint64_t bytes = 0;
  };

  explicit TileOwnership(size_t histograms) : shards_(histograms) {}

  const std::map<WorkerId, Shard>& Of(uint32_t histogram) const { return shards_[histogram]; }
  // `bytes` are those of the tiles that are new.
  void Add(uint32_t histogram, WorkerId worker, const TileSet& tiles, uint64_t bytes);

  // The book's last change for each worker.
  const std::map<WorkerId, LogPosition>& latest() const { return latest_; }
  void SetLatest(WorkerId worker, LogPosition position) { latest_[worker] = position; }

  // A closed shard stays charged until TakeClosedBytes, since a read may hold that change back.
  void Close(uint32_t histogram, WorkerId worker);
  uint64_t TakeClosedBytes(WorkerId worker);

  // Returns whether the worker had any tiles.
  bool RemoveWorker(WorkerId worker);
  // Removes all shards, and returns what each worker was charged.
  std::map<WorkerId, uint64_t> Clear();

 private:
  std::vector<std::map<WorkerId, Shard>> shards_;
  std::map<WorkerId, LogPosition> latest_;
  std::map<WorkerId, uint64_t> closed_bytes_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_PLACEMENT_TILE_OWNERSHIP_H_
