#include "server/coordinator/service/coordinator.h"

#include <algorithm>
#include <utility>

#include "core/status.h"
#include "core/version.h"
#include "server/coordinator/log/file_names.h"

namespace binfleet {
namespace {

v1::FleetStatus::Fills DescribeFills(const FillActivity& activity) {
  v1::FleetStatus::Fills fills;
  fills.set_tasks(activity.tasks.value());
  fills.set_rows(activity.rows.value());
  fills.set_bytes(activity.bytes.value());
  fills.set_duplicates(activity.duplicates.value());
  fills.set_failures(activity.failures.value());
  return fills;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Coordinator>> Coordinator::Open(const CoordinatorOptions& options,
                                                               const Credentials& credentials,
                                                               Directory* directory) {
  if (directory == nullptr) return std::make_unique<Coordinator>(options, credentials, nullptr);
  BF_ASSIGN_OR_RETURN(
      auto archive,
      DurableLog::Open(
          *directory, {options.journal_limit, absl::Seconds(options.checkpoint_interval_seconds)}));
  auto coordinator = std::make_unique<Coordinator>(options, credentials, std::move(archive));
  BF_RETURN_IF_ERROR(Annotate(coordinator->catalog.Restore(*coordinator->archive),
                              "cannot load the books in ", directory->PathOf(kCatalogName)));
  coordinator->workers.ResetHeartbeats();
  return coordinator;
}

Coordinator::Coordinator(const CoordinatorOptions& options, const Credentials& credentials,
                         std::unique_ptr<DurableLog> archive)
    : options(options),
      archive(std::move(archive)),
      registry(workers, journal, catalog, credentials) {}

v1::FleetStatus Coordinator::Describe() const {
  v1::FleetStatus status;
  status.set_version(kVersion);
  for (const WorkerTable::Entry& entry : workers.List()) {
    const worker_pb::Profile& profile = entry.member->profile;
    v1::FleetStatus::Worker& worker = *status.add_workers();
    worker.set_id(entry.member->id());
    worker.set_address(profile.address());
    worker.set_device(profile.device());
    worker.set_model(profile.model());
    worker.set_memory_budget(entry.budget());
    worker.set_memory_used(entry.used);
    worker.set_away(entry.away());
    worker.set_draining(entry.draining());
    worker.set_checkpoint_error(entry.checkpoint_error);
  }
  *status.mutable_merges() = reducer.Describe();
  status.set_staged_bytes(staging.bytes());
  status.set_backlog_bytes(journal.backlog_bytes());
  status.set_durable(archive != nullptr);
  if (archive != nullptr) status.set_journal_bytes(archive->journal().bytes());
  *status.mutable_fills() = DescribeFills(staging.activity());
  status.set_uptime_seconds(uptime.seconds());
  if (!options.http_listen.empty()) {
    const char* scheme = options.serving.credentials.empty() ? "http" : "https";
    status.set_http_url(absl::StrCat(scheme, "://", options.http_listen, "/"));
  }
  return status;
}

// Without data directories the worker is given up first, which ends the wait.
absl::Duration Coordinator::Patience(bool has_deadline) const {
  if (has_deadline || archive == nullptr) return absl::InfiniteDuration();
  return absl::Seconds(options.worker_timeout_seconds);
}

ReadContext Coordinator::ForReading(CancelCheck wait, bool has_deadline) {
  return {workers, reducer, std::move(wait), Patience(has_deadline),
          absl::Seconds(options.read_timeout_seconds)};
}

CancelCheck Coordinator::ForFilling(CancelCheck wait, bool has_deadline) const {
  return [this, wait = std::move(wait), patience = Patience(has_deadline),
          give_up = absl::InfiniteFuture()]() mutable -> absl::Status {
    absl::Status trouble = workers.CheckAllWell();
    const absl::Status go_on = wait();
    if (!go_on.ok()) return trouble.ok() ? go_on : absl::Status(go_on.code(), trouble.message());
    give_up = trouble.ok() ? absl::InfiniteFuture() : std::min(give_up, absl::Now() + patience);
    return absl::Now() < give_up ? absl::OkStatus() : trouble;
  };
}

}  // namespace binfleet
