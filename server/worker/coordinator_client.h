#ifndef BINFLEET_SERVER_WORKER_COORDINATOR_CLIENT_H_
#define BINFLEET_SERVER_WORKER_COORDINATOR_CLIENT_H_

#include <memory>
#include <string>

#include "rpc/credentials.h"
#include "server/protocol/messages.h"
#include "server/store/object_store.h"

namespace binfleet {

// The calls of the Registry service. As an ObjectAccess, it is the coordinator's store.
// Thread-safe.
class CoordinatorClient : public ObjectAccess {
 public:
  virtual const std::string& address() const = 0;
  virtual absl::StatusOr<worker_pb::Welcome> Register(
      const worker_pb::RegisterRequest& request) = 0;
  virtual absl::StatusOr<worker_pb::Standing> Heartbeat(const worker_pb::Membership& request) = 0;
  virtual absl::StatusOr<worker_pb::Standing> Leave(const worker_pb::LeaveRequest& request) = 0;

  std::string Describe(const std::string& name) const final {
    return absl::StrCat("the object ", name, " in the coordinator's store");
  }
};

std::unique_ptr<CoordinatorClient> ConnectToCoordinator(const std::string& address,
                                                        const Credentials& credentials);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_WORKER_COORDINATOR_CLIENT_H_
