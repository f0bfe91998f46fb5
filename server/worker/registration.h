#ifndef BINFLEET_SERVER_WORKER_REGISTRATION_H_
#define BINFLEET_SERVER_WORKER_REGISTRATION_H_

#include <optional>
#include <string>

#include "rpc/channel.h"
#include "server/protocol/messages.h"
#include "server/worker/worker_service.h"

namespace binfleet {

// Registers a worker, and sends its heartbeats. A heartbeat takes no lock of any shard.
class Registration {
 public:
  Registration(const std::string& coordinator, const Credentials& credentials,
               worker_pb::Profile profile, stored_pb::Identity identity, WorkerStorage& storage,
               ShardSet& shards, WorkerService& service);

  bool registered() const { return membership_.has_value(); }
  bool dismissed() const { return dismissed_; }  // Its cells have moved, and it is to exit.

  // Registers, or sends a heartbeat.
  absl::Status Renew();
  void Leave();

 private:
  // Refuses calls for the old membership, and puts the shards' positions into the next
  // registration.
  void Fence();
  absl::Status Register();
  absl::Status SendHeartbeat();
  absl::Status CallRegistry(const char* method, const google::protobuf::MessageLite& request,
                            google::protobuf::MessageLite& answer) const;

  const Channel registry_;
  WorkerStorage& storage_;
  ShardSet& shards_;
  WorkerService& service_;
  stored_pb::Identity identity_;
  worker_pb::RegisterRequest request_;
  std::optional<worker_pb::Membership> membership_;
  bool dismissed_ = false;
  uint64_t failures_ = 0;
  absl::StatusCode logged_ = absl::StatusCode::kOk;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_WORKER_REGISTRATION_H_
