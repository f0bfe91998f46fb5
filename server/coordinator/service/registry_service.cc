#include "server/coordinator/service/registry_service.h"

#include "server/coordinator/service/fleet_service.h"

namespace binfleet {

RegistryService::RegistryService(Coordinator& coordinator)
    : Service(kRegistryServiceName, CallLimitsOf(coordinator.options, nullptr),
              ConfirmationOf(coordinator)),
      membership_(coordinator.membership) {
  Serve("Register", {Right::kWorker}, &executor_, &RegistryService::Register);
  Serve("Heartbeat", {Right::kWorker}, nullptr, &RegistryService::Heartbeat);
  Serve("Leave", {Right::kWorker}, &executor_, &RegistryService::Leave);
}

absl::StatusOr<worker_pb::Welcome> RegistryService::Register(
    const ServerCall& /*call*/, const worker_pb::RegisterRequest& request) {
  return membership_.Register(request);
}

absl::StatusOr<worker_pb::Standing> RegistryService::Heartbeat(
    const ServerCall& /*call*/, const worker_pb::Membership& request) {
  return membership_.Heartbeat(request);
}

absl::StatusOr<worker_pb::Standing> RegistryService::Leave(const ServerCall& /*call*/,
                                                           const worker_pb::LeaveRequest& request) {
  return membership_.Leave(request);
}

}  // namespace binfleet
