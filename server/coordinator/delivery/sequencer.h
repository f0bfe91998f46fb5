#ifndef BINFLEET_SERVER_COORDINATOR_DELIVERY_SEQUENCER_H_
#define BINFLEET_SERVER_COORDINATOR_DELIVERY_SEQUENCER_H_

#include <functional>
#include <map>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "server/coordinator/delivery/delivery_queues.h"
#include "server/coordinator/log/commit_log.h"
#include "server/coordinator/log/segment_writer.h"

namespace binfleet {

// What one position changes in one shard. The changes are serialized.
struct Delivery {
  uint32_t CountChanges() const;

  LogPosition previous;  // The shard's last change before these.
  std::vector<Packet> changes;
  // Those that follow, and where they lie in the entry's segment.
  std::vector<Packet> stored;
  Extents extents;
  // If it is set, `stored` is empty, and the worker fetches those from this coordinator.
  std::string follower;
};
using Deliveries = std::map<ShardId, Delivery>;

// Appends to the log and to the shards' queues in one step, so that both have the same order, and
// tells the queues what has been synced. Thread-safe.
class Sequencer {
 public:
  // See DeliveryQueues for `max_stalled_bytes`.
  Sequencer(CommitLog& log, uint64_t max_stalled_bytes)
      : log_(log),
        queues_(log.synced(), log.durable() ? std::optional(max_stalled_bytes) : std::nullopt) {}

  CommitLog& log() const { return log_; }
  DeliveryQueues& queues() { return queues_; }
  const DeliveryQueues& queues() const { return queues_; }

  // Lists the deliveries in the entry's commit, and gives them all the next position. `objects` are
  // those that the entry names. On an error nothing but the entry changes.
  absl::StatusOr<uint64_t> Append(stored_pb::Entry& entry, Deliveries deliveries = {},
                                  ObjectPin objects = nullptr);

  // As the log's. No caller may learn of an entry before one of these.
  absl::Status Sync();
  void WhenSynced(std::function<void(absl::Status)> done);
  absl::Status AppendAndSync(stored_pb::Entry entry);

 private:
  absl::Status NoteSynced(const absl::StatusOr<uint64_t>& synced);

  CommitLog& log_;
  DeliveryQueues queues_;
  absl::Mutex append_mutex_;  // An entry that has a position is queued by the time this is free.
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_DELIVERY_SEQUENCER_H_
