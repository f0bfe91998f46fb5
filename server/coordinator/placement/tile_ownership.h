#ifndef BINFLEET_SERVER_COORDINATOR_PLACEMENT_TILE_OWNERSHIP_H_
#define BINFLEET_SERVER_COORDINATOR_PLACEMENT_TILE_OWNERSHIP_H_

#include <map>
#include <utility>
#include <vector>

#include "core/tile_set.h"
#include "server/protocol/log_position.h"

namespace binfleet {

// Which shard has which tiles of one book. Not thread-safe.
class TileOwnership {
 public:
  // One shard's part of one histogram.
  struct Part {
    TileSet tiles;
    uint64_t bytes = 0;
  };

  // Makes room for the histograms with indices below `count`.
  void Resize(size_t count) { parts_.resize(count); }

  const std::map<ShardId, Part>& Of(uint32_t histogram) const { return parts_[histogram]; }

  // `bytes` are those of the tiles that are new.
  void Add(uint32_t histogram, ShardId shard, const TileSet& tiles, uint64_t bytes) {
    Part& part = parts_[histogram][shard];
    part.tiles.Merge(tiles);
    part.bytes += bytes;
  }

  // Refunding the parts is the caller's job.
  std::map<ShardId, Part> Remove(uint32_t histogram) {
    return std::exchange(parts_[histogram], {});
  }
  void Clear() {
    for (std::map<ShardId, Part>& parts : parts_) parts.clear();
  }

  // Each shard's last change.
  const std::map<ShardId, LogPosition>& latest() const { return latest_; }
  void SetLatest(ShardId shard, LogPosition position) { latest_[shard] = position; }

 private:
  std::vector<std::map<ShardId, Part>> parts_;
  std::map<ShardId, LogPosition> latest_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_PLACEMENT_TILE_OWNERSHIP_H_
