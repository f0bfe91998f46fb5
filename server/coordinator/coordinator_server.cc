#include "server/coordinator/coordinator_server.h"

#include <optional>
#include <utility>

#include "core/limits.h"
#include "server/coordinator/services.h"
#include "server/serving.h"

namespace binfleet {
namespace {

// Batch systems and Kubernetes wait 30 seconds between SIGTERM and SIGKILL.
constexpr absl::Duration kWindDownGrace = absl::Seconds(5);

}  // namespace

struct CoordinatorServer::Parts {
  std::unique_ptr<Gate> gate;
  std::unique_ptr<Coordinator> coordinator;
  std::optional<FleetService> fleet;
  std::optional<RegistryService> registry;
  std::unique_ptr<Server> server;
};

absl::StatusOr<std::unique_ptr<CoordinatorServer>> CoordinatorServer::Start(
    const CoordinatorOptions& options, Directory* directory) {
  auto parts = std::make_unique<Parts>();
  BF_ASSIGN_OR_RETURN(parts->gate, Gate::Open(options.serving, "coordinator"));
  Gate& gate = *parts->gate;
  BF_ASSIGN_OR_RETURN(parts->coordinator, Coordinator::Open(options, gate.calling(), directory));
  BF_ASSIGN_OR_RETURN(parts->server,
                      Server::Start(gate,
                                    {&parts->fleet.emplace(*parts->coordinator, gate),
                                     &parts->registry.emplace(*parts->coordinator, gate)},
                                    kMaxMessageBytes));
  parts->server->SetReady();
  return std::unique_ptr<CoordinatorServer>(new CoordinatorServer(std::move(parts)));
}

CoordinatorServer::CoordinatorServer(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
CoordinatorServer::~CoordinatorServer() = default;

const std::string& CoordinatorServer::address() const { return parts_->server->address(); }
Coordinator& CoordinatorServer::coordinator() { return *parts_->coordinator; }
const Gate& CoordinatorServer::gate() const { return *parts_->gate; }

absl::Status CoordinatorServer::Tick() {
  Coordinator& coordinator = *parts_->coordinator;
  coordinator.registry.Sweep(absl::Seconds(coordinator.options.worker_timeout_seconds));
  if (coordinator.archive == nullptr) return absl::OkStatus();
  return coordinator.archive->journal().health();
}

void CoordinatorServer::WindDown() {
  Coordinator& coordinator = *parts_->coordinator;
  if (coordinator.archive == nullptr) return;  // All is about to be lost anyway.
  coordinator.staging.Close();
  const KeepWaiting briefly = WaitAtMost(kWindDownGrace, absl::DeadlineExceededError(""));
  coordinator.staging.AwaitOpenTasks(briefly).IgnoreError();
  // What has not reached the workers now reaches them after the restart.
  while (coordinator.journal.backlog_bytes() > 0 && briefly().ok() &&
         coordinator.roster.CheckAllWell().ok()) {
    absl::SleepFor(kPollInterval / 10);
  }
}

}  // namespace binfleet
