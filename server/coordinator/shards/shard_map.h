#ifndef BINFLEET_SERVER_COORDINATOR_SHARDS_SHARD_MAP_H_
#define BINFLEET_SERVER_COORDINATOR_SHARDS_SHARD_MAP_H_

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "server/coordinator/cluster/worker_table.h"
#include "server/coordinator/delivery/delivery_queues.h"
#include "server/coordinator/log/garbage_collector.h"
#include "server/coordinator/shards/cell_charge.h"

namespace binfleet {

struct PinnedCheckpoint {
  worker_pb::Checkpoint objects;
  ObjectPin pin;
};

struct ShardRecord {
  // What a home needs, to take it from its checkpoint through all of its changes.
  uint64_t footprint() const { return bytes + stale_bytes; }
  bool lacks_memory() const { return home == 0 || charged < footprint(); }

  bool committed = false;                  // Until then only open tasks know of it.
  std::map<uint32_t, CellCharge> charges;  // By histogram.
  uint64_t bytes = 0;                      // Their sum.
  // Of removed histograms. They count until a checkpoint has passed `stale_until`.
  uint64_t stale_bytes = 0;
  LogPosition stale_until;

  LogPosition saved;
  std::vector<PinnedCheckpoint> checkpoints;
  bool awaits_import = false;  // See FleetRecord::Shard.
  bool checkpoint_due = false;

  WorkerId worker = 0;
  HomeId home = 0;
  uint64_t charged = 0;  // To that worker.
  std::string load_error;
  int failures = 0;  // Homes that it has failed on since its last checkpoint.

  bool wanted = false;  // It should be in memory, if there is room.
  WorkerId preferred = 0;
  WorkerId target = 0;   // In the latest plan.
  bool leaving = false;  // As soon as it has been saved.
  bool rebalancing = false;
};

struct BookShards {
  std::map<ShardId, ShardRecord> shards;
  // The shards and histograms whose charges differ from those in the log.
  std::set<std::pair<ShardId, uint32_t>> unlogged;
  ShardId last_id = 0;
  MonotonicTime last_use = -kNever;
  bool closed = false;
};

// Every shard, and the steps that keep its home the same here, in the queues and in the workers'
// budgets. Not thread-safe.
class ShardMap {
 public:
  ShardMap(WorkerTable& workers, DeliveryQueues& queues) : workers_(workers), queues_(queues) {}

  WorkerTable& workers() const { return workers_; }
  DeliveryQueues& queues() const { return queues_; }
  std::map<BookNumber, BookShards>& books() { return books_; }
  const std::map<BookNumber, BookShards>& books() const { return books_; }

  // Null if there is none, or its book is closed.
  ShardRecord* Find(ShardKey key);
  ShardRecord* FindAt(ShardKey key, HomeId home);

  // Visits the committed shards of open books, with their keys and books.
  template <typename Visit>
  void ForEach(const Visit& visit) {
    for (auto& [number, book] : books_) {
      if (book.closed) continue;
      for (auto& [id, shard] : book.shards) {
        if (shard.committed) visit(ShardKey{number, id}, shard, book);
      }
    }
  }

  uint64_t FreeOn(WorkerId worker) const;

  // The worker must have room for the footprint. With `applied`, it has the shard already.
  void Assign(ShardKey key, ShardRecord& shard, WorkerId worker,
              std::optional<LogPosition> applied = std::nullopt);
  void Unassign(ShardKey key, ShardRecord& shard);
  // Charges the home for the present footprint. If that has no room, later changes are held back.
  void Recharge(ShardKey key, ShardRecord& shard);

  // At least the shards that need a checkpoint.
  std::set<ShardKey>& to_save() { return to_save_; }

 private:
  void SetCharged(ShardRecord& shard, uint64_t bytes);

  WorkerTable& workers_;
  DeliveryQueues& queues_;
  std::map<BookNumber, BookShards> books_;
  std::set<ShardKey> to_save_;
  HomeId last_home_ = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_SHARDS_SHARD_MAP_H_
