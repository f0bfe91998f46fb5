#include "server/main/run_coordinator.h"

#include <filesystem>
#include <memory>
#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "core/status.h"
#include "rpc/data_dir.h"
#include "server/coordinator/daemon/coordinator_server.h"
#include "server/coordinator/log/schema.h"
#include "server/monitor/data_pages.h"
#include "server/monitor/monitor.h"
#include "server/storage/postgres_database.h"
#include "server/store/open_store.h"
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

// A mistake in the URL or in the server's settings is reported at once. Later outages are waited
// out.
absl::StatusOr<DatabaseConnector> OpenDatabase(const std::string& text) {
  constexpr absl::Duration kPatience = absl::Seconds(30);
  BF_ASSIGN_OR_RETURN(const PostgresUrl url, PostgresUrl::Parse(text));
  BF_ASSIGN_OR_RETURN(
      const auto database,
      ConnectToPostgres(
          url, WaitAtMost(kPatience,
                          absl::UnavailableError(
                              "it does not answer; it may be waiting for a synchronous standby"))));
  BF_RETURN_IF_ERROR(MigratePostgresTables(*database));
  spdlog::info("books are kept in {}", url.name);
  return std::bind_front(ConnectToPostgres, url);
}

}  // namespace

absl::Status RunCoordinator(CoordinatorOptions options, Lifetime& lifetime) {
  StoreErrors store_errors;
  DataPages pages;
  CoordinatorServer::Resources resources = {.store_errors = &store_errors,
                                            .pages = std::bind_front(&DataPages::Answer, &pages)};
  std::unique_ptr<Directory> directory;
  if (!options.database.empty()) {
    BF_ASSIGN_OR_RETURN(resources.database, OpenDatabase(options.database));
  } else if (!options.join.empty()) {
    BF_RETURN_IF_ERROR(Annotate(HostPort::Parse(options.join).status(), "--join"));
  } else {
    BF_ASSIGN_OR_RETURN(directory, OpenDataDirectory(options.serving));
    if (directory != nullptr && options.store.empty())
      options.store = directory->PathOf(kStoreFolder);
  }
  std::atomic<bool> stopping = false;
  std::unique_ptr<ObjectStore> store;
  if (!options.store.empty()) {
    const CancelCheck running = [&stopping] {
      return stopping ? absl::UnavailableError("the coordinator is stopping") : absl::OkStatus();
    };
    BF_ASSIGN_OR_RETURN(store, OpenStore(options.store, {&store_errors, running}));
  }
  resources.directory = directory.get();
  resources.store = store.get();
  BF_RETURN_IF_ERROR(ChooseSpillDir(options, directory.get()));
  std::optional<Listener> listener;
  if (!options.http_listen.empty()) {
    BF_RETURN_IF_ERROR(Annotate(ListenForHttp(options, listener), "--http-listen"));
  }
  BF_ASSIGN_OR_RETURN(const auto server, CoordinatorServer::Start(options, std::move(resources)));
  std::unique_ptr<Monitor> monitor;
  const absl::Cleanup stop = [&stopping] { stopping = true; };
  if (listener) {
    BF_ASSIGN_OR_RETURN(monitor, Monitor::Start(*std::move(listener), *server));
    spdlog::info("the page is at {0} and the metrics at {0}metrics", HttpUrlOf(options));
  }
  do {
    const bool was_ready = server->is_ready();
    BF_RETURN_IF_ERROR(server->Tick());
    if (server->is_ready() && !was_ready) AnnounceReady(server->address());
  } while (lifetime.Sleep(kPollInterval));
  server->WindDown();
  return absl::OkStatus();
}

}  // namespace binfleet
