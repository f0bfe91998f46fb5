#ifndef BINFLEET_SERVER_COORDINATOR_SERVICE_REGISTRY_SERVICE_H_
#define BINFLEET_SERVER_COORDINATOR_SERVICE_REGISTRY_SERVICE_H_

#include "server/coordinator/service/coordinator.h"
#include "server/rpc/service.h"

namespace binfleet {

inline constexpr char kRegistryServiceName[] = "binfleet.worker.v1.Registry";

// The lead's handlers of binfleet.worker.v1.Registry. Its calls do not count towards the
// --stream-limit, and heartbeats wait for no pool, so no load can make a worker look dead.
class RegistryService final : public Service {
 public:
  explicit RegistryService(Coordinator& coordinator);

 private:
  absl::StatusOr<worker_pb::Welcome> Register(const ServerCall& call,
                                              const worker_pb::RegisterRequest& request);
  absl::StatusOr<worker_pb::Standing> Heartbeat(const ServerCall& call,
                                                const worker_pb::Membership& request);
  absl::StatusOr<worker_pb::Standing> Leave(const ServerCall& call,
                                            const worker_pb::LeaveRequest& request);

  MembershipManager& membership_;
  Executor executor_{8};
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_SERVICE_REGISTRY_SERVICE_H_
