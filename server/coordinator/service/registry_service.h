#ifndef BINFLEET_SERVER_COORDINATOR_SERVICE_REGISTRY_SERVICE_H_
#define BINFLEET_SERVER_COORDINATOR_SERVICE_REGISTRY_SERVICE_H_

#include "server/coordinator/service/fleet_service.h"

namespace binfleet {

// The handlers of binfleet.worker.v1.Registry. Its calls do not count towards the --stream-limit,
// and heartbeats wait for no pool, so no load can make a worker look dead.
class RegistryService final : public Service {
 public:
  explicit RegistryService(Coordinator& coordinator)
      : Service("binfleet.worker.v1.Registry", CallLimitsOf(coordinator.options, nullptr)),
        membership_(coordinator.membership) {
    Serve("Register", {Right::kWorker}, &executor_, &RegistryService::Register);
    Serve("Heartbeat", {Right::kWorker}, nullptr, &RegistryService::Heartbeat);
    Serve("Leave", {Right::kWorker}, &executor_, &RegistryService::Leave);
  }

 private:
  absl::StatusOr<worker_pb::Welcome> Register(const ServerCall& /*call*/,
                                              const worker_pb::RegisterRequest& request) {
    return membership_.Register(request);
  }

  absl::StatusOr<worker_pb::Done> Heartbeat(const ServerCall& /*call*/,
                                            const worker_pb::Membership& request) {
    BF_RETURN_IF_ERROR(membership_.Heartbeat(request));
    return worker_pb::Done();
  }

  absl::StatusOr<worker_pb::Done> Leave(const ServerCall& /*call*/,
                                        const worker_pb::Membership& request) {
    membership_.Leave(request);
    return worker_pb::Done();
  }

  MembershipManager& membership_;
  Executor executor_{8};
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_SERVICE_REGISTRY_SERVICE_H_
