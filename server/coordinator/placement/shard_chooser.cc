#include "server/coordinator/placement/shard_chooser.h"

#include <algorithm>

namespace binfleet {
namespace {

constexpr size_t kShardsPerWorker = 8;
constexpr uint64_t kShardBytes = uint64_t{1} << 30;

}  // namespace

ShardId ShardChooser::Smallest(const std::vector<ShardId>& shards) {
  ShardId smallest = 0;
  for (const ShardId shard : shards) {
    if (smallest == 0 || declared_[shard] < declared_[smallest]) smallest = shard;
  }
  return smallest;
}

ShardId ShardChooser::Choose(const ShardTable::Spread& spread, const ShardTable::Room& room) {
  const uint64_t full = std::min(kShardBytes, room.budget / kShardsPerWorker);
  const absl::MutexLock lock(&mutex_);
  const ShardId own = Smallest(room.shards);
  if (own != 0 && declared_[own] < full) return own;
  // Otherwise each restart or eviction would leave the book with more shards.
  if (const ShardId homeless = Smallest(spread.homeless);
      homeless != 0 && declared_[homeless] < full) {
    table_.Prefer({book_, homeless}, room.worker);
    return homeless;
  }
  const size_t workers = std::max(spread.workers.size(), spread.capacity_workers);
  const size_t here = kShardsPerWorker * (room.worker == 0 ? workers : 1);
  if (room.shards.size() >= here) return own;
  // Each worker that comes and goes could add some.
  if (spread.all.size() >= 2 * kShardsPerWorker * workers)
    return own != 0 ? own : Smallest(spread.all);
  return table_.OpenShard(book_, room.worker);
}

void ShardChooser::Declare(ShardId shard, int64_t bytes) {
  const absl::MutexLock lock(&mutex_);
  declared_[shard] += bytes;
}

}  // namespace binfleet
