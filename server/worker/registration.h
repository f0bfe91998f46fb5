#ifndef BINFLEET_SERVER_WORKER_REGISTRATION_H_
#define BINFLEET_SERVER_WORKER_REGISTRATION_H_

#include <optional>
#include <string>

#include "rpc/channel.h"
#include "server/protocol/messages.h"
#include "server/worker/worker_service.h"

namespace binfleet {

// The identity that is kept in the directory, or a new one if that is null or empty.
absl::StatusOr<stored_pb::Identity> OpenIdentity(Directory* directory);

// Keeps a worker in the fleet.
class Registration {
 public:
  // `directory` is null for a worker that keeps nothing.
  Registration(const std::string& coordinator, const Credentials& credentials,
               worker_pb::Profile profile, stored_pb::Identity identity, Directory* directory,
               ShardSet& shards, WorkerService& service);

  bool registered() const { return membership_.has_value(); }
  bool dismissed() const { return dismissed_; }  // Its cells have moved, and it is to exit.

  // Registers, or sends a heartbeat.
  absl::Status Renew();
  void Leave();

 private:
  // Refuses calls for the old membership, and notes what the shards has.
  void Fence();
  absl::Status Register();
  absl::Status Beat();
  absl::Status Ask(const char* method, const google::protobuf::MessageLite& request,
                   google::protobuf::MessageLite& answer) const;

  const Channel registry_;
  Directory* const directory_;
  ShardSet& shards_;
  WorkerService& service_;
  stored_pb::Identity identity_;
  worker_pb::RegisterRequest request_;
  std::optional<worker_pb::Membership> membership_;
  bool dismissed_ = false;
  uint64_t misses_ = 0;
  absl::StatusCode logged_ = absl::StatusCode::kOk;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_WORKER_REGISTRATION_H_
