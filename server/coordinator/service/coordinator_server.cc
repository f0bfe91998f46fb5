#include "server/coordinator/service/coordinator_server.h"

#include <malloc.h>

#include <optional>
#include <utility>

#include "core/limits.h"
#include "server/coordinator/service/fleet_service.h"
#include "server/coordinator/service/registry_service.h"
#include "server/rpc/server.h"

namespace binfleet {
namespace {

// Batch systems and Kubernetes wait 30 seconds between SIGTERM and SIGKILL.
constexpr absl::Duration kWindDownGrace = absl::Seconds(5);
// glibc keeps freed memory for reuse, which suits tasks that keep coming, but not one that failed.
constexpr uint64_t kTrimBytes = uint64_t{16} << 20;

}  // namespace

struct CoordinatorServer::Parts {
  std::unique_ptr<Authenticator> authenticator;
  std::unique_ptr<Coordinator> coordinator;
  std::optional<FleetService> fleet;
  std::optional<RegistryService> registry;
  std::unique_ptr<Server> server;
};

absl::StatusOr<std::unique_ptr<CoordinatorServer>> CoordinatorServer::Start(
    const CoordinatorOptions& options, Directory* directory, ObjectStore* store) {
  auto parts = std::make_unique<Parts>();
  BF_ASSIGN_OR_RETURN(parts->authenticator, Authenticator::Open(options.serving, "coordinator"));
  Authenticator& authenticator = *parts->authenticator;
  BF_ASSIGN_OR_RETURN(
      parts->coordinator,
      Coordinator::Open(options, {ConnectByGrpc(authenticator.calling()), directory, store}));
  BF_ASSIGN_OR_RETURN(parts->server, Server::Start(authenticator,
                                                   {&parts->fleet.emplace(*parts->coordinator),
                                                    &parts->registry.emplace(*parts->coordinator)},
                                                   kMaxMessageBytes));
  parts->server->SetReady();
  return std::unique_ptr<CoordinatorServer>(new CoordinatorServer(std::move(parts)));
}

CoordinatorServer::CoordinatorServer(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
CoordinatorServer::~CoordinatorServer() = default;

const std::string& CoordinatorServer::address() const { return parts_->server->address(); }
Coordinator& CoordinatorServer::coordinator() { return *parts_->coordinator; }
const Authenticator& CoordinatorServer::authenticator() const { return *parts_->authenticator; }

absl::Status CoordinatorServer::Tick() {
  Coordinator& coordinator = *parts_->coordinator;
  if (coordinator.bytes_to_trim >= kTrimBytes) {
    coordinator.bytes_to_trim = 0;
    malloc_trim(0);
  }
  return coordinator.log->health();
}

void CoordinatorServer::WindDown() {
  Coordinator& coordinator = *parts_->coordinator;
  if (!coordinator.log->durable()) return;  // All is about to be lost anyway.
  coordinator.open_tasks.Close();
  const CancelCheck briefly = WaitAtMost(kWindDownGrace, absl::DeadlineExceededError(""));
  coordinator.open_tasks.AwaitThoseOpenNow(briefly).IgnoreError();
  coordinator.sequencer.Sync().IgnoreError();
}

}  // namespace binfleet
