#include "server/coordinator/run_coordinator.h"

#include <memory>

#include "core/limits.h"
#include "server/coordinator/services.h"
#include "server/heartbeat.h"
#include "spdlog/spdlog.h"

namespace binfleet {

absl::Status RunCoordinator(const CoordinatorOptions& options, Lifetime& lifetime) {
  Coordinator coordinator(options);
  Watchdog watchdog;
  FleetService fleet(coordinator, watchdog);
  RegistryService registry(coordinator.registry);
  BF_ASSIGN_OR_RETURN(const std::unique_ptr<Server> server,
                      Server::Start(options.listen, {&fleet, &registry}, kMaxMessageBytes));
  spdlog::info("serving on {}; books live in memory, and end with the fleet", server->address());
  AnnounceReady(server->address());
  while (lifetime.Sleep(kHeartbeatInterval)) {
    coordinator.registry.Sweep(absl::Seconds(options.worker_timeout_seconds));
    watchdog.Sweep();
  }
  return absl::OkStatus();
}

}  // namespace binfleet
