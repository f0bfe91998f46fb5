#ifndef BINFLEET_SERVER_COORDINATOR_PLACEMENT_TILE_OWNERSHIP_H_
#define BINFLEET_SERVER_COORDINATOR_PLACEMENT_TILE_OWNERSHIP_H_

#include <cstdint>
#include <map>
#include <utility>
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

  // Makes room for the histograms with indices below `count`.
  void Resize(size_t count) { shards_.resize(count); }

  const std::map<WorkerId, Shard>& Of(uint32_t histogram) const { return shards_[histogram]; }
  // `bytes` are those of the tiles that are new.
  void Add(uint32_t histogram, WorkerId worker, const TileSet& tiles, uint64_t bytes);

  // The book's last change for each worker.
  const std::map<WorkerId, LogPosition>& latest() const { return latest_; }
  void SetLatest(WorkerId worker, LogPosition position) { latest_[worker] = position; }

  // A closed shard stays charged until TakeClosedBytes, since a read may hold that change back.
  void Close(uint32_t histogram, WorkerId worker);
  void AddClosedBytes(WorkerId worker, uint64_t bytes) { closed_bytes_[worker] += bytes; }
  uint64_t TakeClosedBytes(WorkerId worker);

  // Returns the histogram's shards. Refunding them is the caller's job.
  std::map<WorkerId, Shard> Remove(uint32_t histogram) {
    return std::exchange(shards_[histogram], {});
  }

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
