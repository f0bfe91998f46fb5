#ifndef BINFLEET_SERVER_COORDINATOR_PLACEMENT_RANGE_OWNERSHIP_H_
#define BINFLEET_SERVER_COORDINATOR_PLACEMENT_RANGE_OWNERSHIP_H_

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "core/tile_set.h"
#include "server/protocol/log_position.h"

namespace binfleet {

// Which shard has filled cells in which ranges of one book. Not thread-safe.
class RangeOwnership {
 public:
  // Makes room for the histograms with indices below `count`.
  void Resize(size_t count) { ranges_.resize(count); }

  const std::map<ShardId, RangeSet>& Of(uint32_t histogram) const { return ranges_[histogram]; }

  void Add(uint32_t histogram, ShardId shard, const RangeSet& ranges) {
    ranges_[histogram][shard].Merge(ranges);
  }

  std::map<ShardId, RangeSet> Remove(uint32_t histogram) {
    return std::exchange(ranges_[histogram], {});
  }

  void Clear() {
    for (std::map<ShardId, RangeSet>& shards : ranges_) shards.clear();
  }

  // Each shard's last change.
  const std::map<ShardId, LogPosition>& latest() const { return latest_; }
  void SetLatest(ShardId shard, LogPosition position) { latest_[shard] = position; }

 private:
  std::vector<std::map<ShardId, RangeSet>> ranges_;
  std::map<ShardId, LogPosition> latest_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_PLACEMENT_RANGE_OWNERSHIP_H_
