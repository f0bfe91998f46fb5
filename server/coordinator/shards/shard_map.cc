#include "server/coordinator/shards/shard_map.h"

#include "core/check.h"

namespace binfleet {

ShardRecord* ShardMap::Find(ShardKey key) {
  const auto book = books_.find(key.book);
  if (book == books_.end() || book->second.closed) return nullptr;
  const auto shard = book->second.shards.find(key.id);
  return shard == book->second.shards.end() ? nullptr : &shard->second;
}

ShardRecord* ShardMap::FindAt(ShardKey key, HomeId home) {
  ShardRecord* shard = Find(key);
  return shard != nullptr && shard->home == home ? shard : nullptr;
}

uint64_t ShardMap::FreeOn(WorkerId worker) const {
  const absl::StatusOr<WorkerTable::Entry> entry = workers_.Find(worker);
  return entry.ok() ? entry->free() : 0;
}

void ShardMap::SetCharged(ShardRecord& shard, uint64_t bytes) {
  workers_.AddUsed(shard.worker, static_cast<int64_t>(bytes - shard.charged));
  shard.charged = bytes;
}

void ShardMap::Assign(ShardKey key, ShardRecord& shard, WorkerId worker,
                      std::optional<LogPosition> applied) {
  BF_CHECK(shard.home == 0 && FreeOn(worker) >= shard.footprint());
  shard.worker = shard.preferred = shard.target = worker;
  shard.home = ++last_home_;
  shard.wanted = true;
  SetCharged(shard, shard.footprint());
  if (applied) {
    queues_.AdoptHome(key, worker, shard.home, *applied);
  } else {
    queues_.CreateHome(key, worker, shard.home, /*loads=*/!shard.checkpoints.empty());
  }
}

// The drop is queued before the refund, so whoever takes the memory next finds it free.
void ShardMap::Unassign(ShardKey key, ShardRecord& shard) {
  if (shard.home == 0) return;
  queues_.ClearHome(key);
  SetCharged(shard, 0);
  shard.worker = 0;
  shard.home = 0;
  shard.leaving = shard.rebalancing = false;
  shard.load_error.clear();
}

void ShardMap::Recharge(ShardKey key, ShardRecord& shard) {
  if (shard.home == 0) return;
  const bool fits = shard.footprint() <= shard.charged + FreeOn(shard.worker);
  if (fits) SetCharged(shard, shard.footprint());
  queues_.SetLacksMemory(key, !fits);
}

}  // namespace binfleet
