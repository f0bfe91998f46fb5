#include "server/coordinator/run_coordinator.h"

#include <memory>

#include "core/limits.h"
#include "server/coordinator/services.h"
#include "server/heartbeat.h"
#include "server/serving.h"
#include "spdlog/spdlog.h"

namespace binfleet {

absl::Status RunCoordinator(const CoordinatorOptions& options, Lifetime& lifetime) {
  BF_ASSIGN_OR_RETURN(const std::unique_ptr<Gate> gate, Gate::Open(options.serving, "coordinator"));
  Coordinator coordinator(options, gate->calling());
  FleetService fleet(coordinator, *gate);
  RegistryService registry(coordinator, *gate);
  BF_ASSIGN_OR_RETURN(const std::unique_ptr<Server> server,
                      Server::Start(*gate, {&fleet, &registry}, kMaxMessageBytes));
  spdlog::info("serving on {}; books live in memory, and end with the fleet", server->address());
  AnnounceReady(server->address());
  while (lifetime.Sleep(kHeartbeatInterval)) {
    coordinator.registry.Sweep(absl::Seconds(options.worker_timeout_seconds));
  }
  return absl::OkStatus();
}

}  // namespace binfleet
