#ifndef BINFLEET_SERVER_WORKER_REGISTRATION_H_
#define BINFLEET_SERVER_WORKER_REGISTRATION_H_

#include <cstdint>
#include <optional>

#include "server/worker/worker_node.h"

namespace binfleet {

// Registers a worker, and sends its heartbeats. A heartbeat takes no lock of any shard.
class Registration {
 public:
  Registration(WorkerNode& node, worker_pb::Profile profile);

  bool registered() const { return membership_.has_value(); }
  bool dismissed() const { return dismissed_; }  // Its shards have moved, and it is to exit.

  // Registers, or sends a heartbeat.
  absl::Status Renew();
  // A heartbeat that also asks the coordinator to take the shards away. Returns whether asking
  // again is of any use.
  bool AskToLeave(bool at_once);

 private:
  // Refuses calls for the old membership, and puts the shards' positions into the next
  // registration.
  void Fence();
  absl::Status Register();
  absl::Status SendHeartbeat();
  void RemoveImportedFiles();

  WorkerNode& node_;
  CoordinatorClient& coordinator_;
  worker_pb::RegisterRequest request_;
  std::optional<worker_pb::Membership> membership_;
  bool dismissed_ = false;
  uint64_t failures_ = 0;
  absl::StatusCode logged_ = absl::StatusCode::kOk;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_WORKER_REGISTRATION_H_
