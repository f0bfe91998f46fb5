#ifndef BINFLEET_SERVER_COORDINATOR_DELIVERY_SEQUENCER_H_
#define BINFLEET_SERVER_COORDINATOR_DELIVERY_SEQUENCER_H_

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "server/coordinator/delivery/delivery_queues.h"
#include "server/coordinator/log/commit_log.h"

namespace binfleet {

// What one position changes on one worker.
struct Delivery {
  LogPosition previous;         // The book's last change for the worker before these.
  std::vector<Packet> changes;  // Serialized.
  std::vector<Packet> frames;   // The same, as the log keeps them.
};
using Deliveries = std::map<WorkerId, Delivery>;

// Appends to the log and to the workers' queues in one step, so that both have the same order, and
// tells the queues what has been synced. Thread-safe.
class Sequencer {
 public:
  explicit Sequencer(CommitLog& log) : log_(log), queues_(log.synced()) {}

  CommitLog& log() const { return log_; }
  DeliveryQueues& queues() { return queues_; }
  const DeliveryQueues& queues() const { return queues_; }

  // Lists the deliveries in the entry's commit, and gives them all the next position. On an error
  // nothing but the entry changes.
  absl::StatusOr<uint64_t> Append(stored_pb::Entry& entry, Deliveries deliveries = {});

  // The same for an entry that removes a book. These workers free it, whatever pins there are.
  absl::StatusOr<uint64_t> AppendRemoval(stored_pb::Entry entry, const std::set<WorkerId>& workers);

  // As the log's. No caller may learn of an entry before one of these.
  absl::Status Sync();
  void WhenSynced(std::function<void(absl::Status)> done);

  absl::Status AppendAndSync(stored_pb::Entry entry);
  // For what has happened in memory already. If it fails, so does the log, and the coordinator must
  // start again from what the disk has.
  absl::Status AppendOrFailStop(stored_pb::Entry entry);

  // DeliveryQueues::FirstQueued, with all changes that have a position.
  std::map<BookNumber, LogPosition> FirstQueued(WorkerId worker);

 private:
  absl::Status NoteSynced(const absl::StatusOr<uint64_t>& synced);

  CommitLog& log_;
  DeliveryQueues queues_;
  absl::Mutex append_mutex_;  // An entry that has a position is queued by the time this is free.
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_DELIVERY_SEQUENCER_H_
