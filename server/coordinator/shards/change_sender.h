#ifndef BINFLEET_SERVER_COORDINATOR_SHARDS_CHANGE_SENDER_H_
#define BINFLEET_SERVER_COORDINATOR_SHARDS_CHANGE_SENDER_H_

#include <atomic>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "server/coordinator/shards/shard_table.h"

namespace binfleet {

// What the loops of one worker's membership share. Its `check` fails once the membership has ended.
struct WorkerLink {
  // Says that a book has lost cells.
  using OnDamage = std::function<void(BookNumber, const std::string& cause)>;

  DeliveryQueues& queues() const { return shards.sequencer().queues(); }
  // Has the shard rebuilt, or else damages its book.
  void ReportFailure(ShardKey shard, HomeId home, const std::string& cause,
                     bool excused = false) const;

  WorkerPtr worker;
  ShardTable& shards;
  OnDamage on_damage;
  CancelCheck check;
};

// Changes for one worker, which must be repeated exactly until it answers. Small ones are joined,
// so another division of them could add some twice.
class Shipment {
 public:
  Shipment(const WorkerLink& link, std::vector<QueuedChange> changes);

  const std::vector<QueuedChange>& changes() const { return changes_; }
  // One attempt. Once it succeeds, each shard has its changes or has left this home.
  absl::Status Send() const;

 private:
  const WorkerLink& link_;
  const std::vector<QueuedChange> changes_;
  const std::vector<WorkerClient::ApplyMessage> messages_;
};

// Sends one worker the changes in its shards' queues, as tasks commit.
class ChangeSender {
 public:
  explicit ChangeSender(const WorkerLink& link) : link_(link) {}

  // A LoopWork.
  bool Step();
  void Wait() const;

  // For how long its calls have been failing. Thread-safe.
  absl::Duration Outage() const;

 private:
  const WorkerLink& link_;
  std::optional<Shipment> shipment_;
  std::atomic<int64_t> failing_since_nanos_ = INT64_MAX;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_SHARDS_CHANGE_SENDER_H_
