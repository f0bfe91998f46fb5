#include "server/worker/worker_server.h"

#include <climits>
#include <iostream>
#include <memory>
#include <optional>
#include <utility>

#include "core/status.h"
#include "rpc/host_port.h"
#include "server/rpc/server.h"
#include "server/store/open_store.h"
#include "server/worker/registration.h"
#include "server/worker/worker_service.h"

namespace binfleet {
namespace {

absl::StatusOr<OpenDevice> OpenWorkerDevice(const WorkerOptions& options) {
  if (options.device == "auto") {
    OpenDevice best = OpenBestDevice(options.backend);
    for (const absl::Status& reason : best.passed_over) {
      spdlog::warn("--device auto takes {}: {}", best.device.name(), std::string(reason.message()));
    }
    return best;
  }
  BF_ASSIGN_OR_RETURN(const Device device, Device::Parse(options.device));
  auto backend = OpenBackend(device, options.backend);
  if (backend.ok()) return OpenDevice{device, *std::move(backend)};
  // A launcher reads this line in place of "ready", and may try another device.
  std::cout << "unusable " << backend.status().message() << '\n' << std::flush;
  return absl::Status(backend.status().code(),
                      absl::StrCat(backend.status().message(), "; --device cpu needs no GPU"));
}

}  // namespace

struct WorkerServer::Parts {
  std::unique_ptr<Format1Directory> old_directory;
  std::unique_ptr<ObjectStore> store;
  std::unique_ptr<Authenticator> authenticator;
  std::unique_ptr<CoordinatorClient> coordinator;
  std::unique_ptr<SliceFetcher> slices;
  std::unique_ptr<Backend> backend;
  std::optional<WorkerNode> node;
  std::optional<WorkerService> service;
  std::unique_ptr<Server> server;
  std::optional<Registration> registration;
  bool joined = false;
};

absl::StatusOr<std::unique_ptr<WorkerServer>> WorkerServer::Start(const WorkerOptions& options,
                                                                  Directory* directory) {
  BF_RETURN_IF_ERROR(SplitAddresses(options.coordinator).status());
  BF_RETURN_IF_ERROR(Device::Parse(options.device).status());
  auto parts = std::make_unique<Parts>();
  if (directory != nullptr) {
    BF_ASSIGN_OR_RETURN(parts->old_directory, Format1Directory::Open(*directory));
  }
  if (!options.store.empty()) {
    BF_ASSIGN_OR_RETURN(parts->store, OpenStore(options.store));
  }
  BF_ASSIGN_OR_RETURN(parts->authenticator, Authenticator::Open(options.serving, "worker"));
  BF_ASSIGN_OR_RETURN(OpenDevice opened, OpenWorkerDevice(options));
  parts->backend = std::move(opened.backend);
  parts->coordinator = ConnectToCoordinator(options.coordinator, parts->authenticator->calling());
  parts->slices = FetchByGrpc(parts->authenticator->calling());
  WorkerNode& node =
      parts->node.emplace(WorkerNode::Parts{*parts->backend, *parts->coordinator, *parts->slices,
                                            parts->store.get(), parts->old_directory.get()});
  WorkerService& service = parts->service.emplace(options.serving, node);
  BF_ASSIGN_OR_RETURN(parts->server, Server::Start(*parts->authenticator, {&service}, INT_MAX));

  worker_pb::Profile profile;
  BF_ASSIGN_OR_RETURN(*profile.mutable_address(),
                      AdvertisedAddress(parts->server->address(), options.advertise, "worker"));
  profile.set_device(opened.device.name());
  profile.set_model(parts->backend->model());
  profile.set_memory_budget(parts->backend->memory_budget());
  parts->registration.emplace(node, std::move(profile));
  return std::unique_ptr<WorkerServer>(new WorkerServer(std::move(parts)));
}

WorkerServer::WorkerServer(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
WorkerServer::~WorkerServer() = default;

const std::string& WorkerServer::address() const { return parts_->server->address(); }
bool WorkerServer::joined() const { return parts_->joined; }
bool WorkerServer::dismissed() const { return parts_->registration->dismissed(); }

absl::Status WorkerServer::Tick() {
  Registration& registration = *parts_->registration;
  if (absl::Status status = parts_->node->fatal_error(); !status.ok()) {
    registration.AskToLeave(/*at_once=*/true);
    return status;
  }
  const absl::Status renewed = registration.Renew();
  parts_->joined = parts_->joined || registration.registered();
  if (parts_->joined) parts_->server->SetReady();
  // Exit if the first registration is refused. After having joined once, keep trying: the
  // coordinator may have restarted with a wrong configuration.
  const bool refused = absl::IsUnauthenticated(renewed) || absl::IsPermissionDenied(renewed) ||
                       absl::IsFailedPrecondition(renewed) || absl::IsUnimplemented(renewed);
  return refused && !parts_->joined ? Annotate(renewed, "cannot join the fleet") : absl::OkStatus();
}

bool WorkerServer::AskToLeave(bool at_once) { return parts_->registration->AskToLeave(at_once); }

}  // namespace binfleet
