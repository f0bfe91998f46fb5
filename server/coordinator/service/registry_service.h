#ifndef BINFLEET_SERVER_COORDINATOR_SERVICE_REGISTRY_SERVICE_H_
#define BINFLEET_SERVER_COORDINATOR_SERVICE_REGISTRY_SERVICE_H_

#include "server/coordinator/service/coordinator.h"
#include "server/rpc/service.h"

namespace binfleet {

// The handlers of binfleet.worker.v1.Registry. Its calls do not count towards the --stream-limit,
// and heartbeats wait for no pool, so no load can make a worker look dead.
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
  absl::StatusOr<worker_pb::Done> PutObject(const ServerCall& call,
                                            const Receive<worker_pb::ObjectChunk>& receive);
  absl::Status GetObject(const ServerCall& call, const worker_pb::ObjectChunk& request,
                         const Send<worker_pb::ObjectChunk>& send);

  // Workers may touch only the objects that the coordinator has named to them.
  absl::Status CheckNamed(const std::string& object) const;

  MembershipManager& membership_;
  GarbageCollector& objects_;
  Executor executor_{8};
  Executor object_executor_{16};  // Each thread holds an object in memory.
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_SERVICE_REGISTRY_SERVICE_H_
