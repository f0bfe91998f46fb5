#include "server/coordinator/placement/tile_ownership.h"

#include <utility>

#include "core/check.h"

namespace binfleet {

void TileOwnership::Add(uint32_t histogram, WorkerId worker, const TileSet& tiles, uint64_t bytes) {
  Shard& shard = shards_[histogram][worker];
  shard.tiles.Merge(tiles);
  shard.bytes += bytes;
}

void TileOwnership::Close(uint32_t histogram, WorkerId worker) {
  const auto closed = shards_[histogram].extract(worker);
  BF_CHECK(!closed.empty());
  closed_bytes_[worker] += closed.mapped().bytes;
}

uint64_t TileOwnership::TakeClosedBytes(WorkerId worker) {
  return std::exchange(closed_bytes_[worker], 0);
}

bool TileOwnership::RemoveWorker(WorkerId worker) {
  latest_.erase(worker);
  closed_bytes_.erase(worker);
  size_t removed = 0;
  for (std::map<WorkerId, Shard>& shards : shards_) removed += shards.erase(worker);
  return removed > 0;
}

std::map<WorkerId, uint64_t> TileOwnership::Clear() {
  std::map<WorkerId, uint64_t> charges = std::exchange(closed_bytes_, {});
  for (std::map<WorkerId, Shard>& shards : shards_) {
    for (const auto& [worker, shard] : std::exchange(shards, {})) charges[worker] += shard.bytes;
  }
  return charges;
}

}  // namespace binfleet
