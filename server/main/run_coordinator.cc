#include "server/main/run_coordinator.h"

#include <filesystem>
#include <memory>
#include <optional>
#include <utility>

#include "core/status.h"
#include "rpc/data_dir.h"
#include "server/coordinator/service/coordinator_server.h"
#include "server/monitor/monitor.h"
#include "server/protocol/heartbeat.h"
#include "server/store/folder_store.h"
#include "spdlog/spdlog.h"

namespace binfleet {
namespace {

// Puts the port that was chosen into the options, where the fleet's status finds it.
absl::Status ListenForHttp(CoordinatorOptions& options, std::optional<Listener>& listener) {
  BF_RETURN_IF_ERROR(CheckExposure(options.serving, options.http_listen));
  BF_ASSIGN_OR_RETURN(Listener opened, Listener::Open(options.http_listen));
  options.http_listen = listener.emplace(std::move(opened)).address().text();
  return absl::OkStatus();
}

absl::Status ChooseSpillDir(CoordinatorOptions& options, const Directory* directory) {
  std::error_code error;
  if (options.spill_dir.empty()) {
    options.spill_dir = directory != nullptr ? directory->path()
                                             : std::filesystem::temp_directory_path(error).string();
  }
  if (std::filesystem::is_directory(options.spill_dir, error)) return absl::OkStatus();
  return Invalid("'", options.spill_dir, "' is not a folder; name one with --spill-dir");
}

}  // namespace

absl::Status RunCoordinator(CoordinatorOptions options, Lifetime& lifetime) {
  BF_ASSIGN_OR_RETURN(const auto directory, OpenDataDirectory(options.serving));
  std::unique_ptr<ObjectStore> store;
  if (directory != nullptr) {
    BF_ASSIGN_OR_RETURN(
        store,
        OpenFolderStore(options.store.empty() ? directory->PathOf(kStoreFolder) : options.store));
  }
  BF_RETURN_IF_ERROR(ChooseSpillDir(options, directory.get()));
  std::optional<Listener> listener;
  if (!options.http_listen.empty()) {
    BF_RETURN_IF_ERROR(Annotate(ListenForHttp(options, listener), "--http-listen"));
  }
  BF_ASSIGN_OR_RETURN(const auto server,
                      CoordinatorServer::Start(options, directory.get(), store.get()));
  std::unique_ptr<Monitor> monitor;
  if (listener) {
    BF_ASSIGN_OR_RETURN(monitor, Monitor::Start(*std::move(listener), server->authenticator(),
                                                server->coordinator()));
    spdlog::info("the page is at {0} and the metrics at {0}metrics",
                 server->coordinator().Describe().http_url());
  }
  AnnounceReady(server->address());
  while (lifetime.Sleep(kHeartbeatInterval)) BF_RETURN_IF_ERROR(server->Tick());
  server->WindDown();
  return absl::OkStatus();
}

}  // namespace binfleet
