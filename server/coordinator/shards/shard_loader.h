#ifndef BINFLEET_SERVER_COORDINATOR_SHARDS_SHARD_LOADER_H_
#define BINFLEET_SERVER_COORDINATOR_SHARDS_SHARD_LOADER_H_

#include <optional>

#include "server/coordinator/shards/change_sender.h"

namespace binfleet {

// Brings one worker's shards up to their queues, one at a time: from their checkpoints, and then
// from the log. A worker has several of these.
class ShardLoader {
 public:
  explicit ShardLoader(const WorkerLink& link) : link_(link) {}

  // A LoopWork.
  bool Step();
  void Wait() const;

 private:
  absl::Status Load(const DeliveryQueues::Recovery& recovery);
  absl::Status Replay(const DeliveryQueues::Recovery& recovery);

  const WorkerLink& link_;
  // These are set between steps only after an error.
  std::optional<DeliveryQueues::Recovery> recovery_;
  std::optional<Shipment> shipment_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_SHARDS_SHARD_LOADER_H_
