#include "server/coordinator/service/coordinator.h"

#include <algorithm>
#include <utility>

#include "core/status.h"
#include "core/version.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/host.h"
#include "server/coordinator/log/durable_log.h"
#include "server/coordinator/log/file_names.h"
#include "server/coordinator/log/memory_log.h"

namespace binfleet {
namespace {

constexpr size_t kMinFillThreads = 4;
constexpr size_t kMaxFillThreads = 32;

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
                                                               WorkerConnector connect,
                                                               Directory* directory) {
  if (directory == nullptr) {
    return std::make_unique<Coordinator>(options, std::move(connect),
                                         std::make_unique<MemoryLog>());
  }
  const absl::Duration interval = absl::Seconds(options.checkpoint_interval_seconds);
  BF_ASSIGN_OR_RETURN(auto log, DurableLog::Open(*directory, {options.journal_limit, interval}));
  auto coordinator = std::make_unique<Coordinator>(options, std::move(connect), std::move(log));
  BF_RETURN_IF_ERROR(Annotate(coordinator->catalog.Recover(), "cannot load the books in ",
                              directory->PathOf(kMetadataName)));
  coordinator->workers.ResetHeartbeats();
  return coordinator;
}

Coordinator::Coordinator(const CoordinatorOptions& options, WorkerConnector connect,
                         std::unique_ptr<CommitLog> log)
    : options(options),
      binner(cpu::OpenBackend({.threads = 1})),
      log(std::move(log)),
      membership({absl::Seconds(options.worker_timeout_seconds), options.backlog_limit / 8,
                  std::move(connect)},
                 workers, sequencer, catalog),
      fill_executor(std::clamp<size_t>(CountCores(), kMinFillThreads, kMaxFillThreads)) {}

v1::FleetStatus Coordinator::Describe() const {
  v1::FleetStatus status;
  status.set_version(kVersion);
  for (const WorkerTable::Entry& entry : workers.List()) {
    const worker_pb::Profile& profile = entry.worker->profile;
    v1::FleetStatus::Worker& worker = *status.add_workers();
    worker.set_id(entry.worker->id());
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
  status.set_staged_bytes(open_tasks.bytes());
  status.set_backlog_bytes(sequencer.queues().bytes());
  status.set_durable(log->durable());
  status.set_journal_bytes(log->bytes());
  *status.mutable_fills() = DescribeFills(fills);
  status.set_uptime_seconds(uptime.seconds());
  if (!options.http_listen.empty()) {
    const char* scheme = options.serving.credentials.empty() ? "http" : "https";
    status.set_http_url(absl::StrCat(scheme, "://", options.http_listen, "/"));
  }
  return status;
}

// A fleet in memory gives the worker up first, which ends the wait.
absl::Duration Coordinator::WorkerTimeout(bool has_deadline) const {
  if (has_deadline || !log->durable()) return absl::InfiniteDuration();
  return absl::Seconds(options.worker_timeout_seconds);
}

ReadContext Coordinator::ForReading(CancelCheck check, bool has_deadline) {
  return {reducer, std::move(check), WorkerTimeout(has_deadline),
          absl::Seconds(options.read_timeout_seconds)};
}

CancelCheck Coordinator::ForFilling(const Backpressure::Request& request, CancelCheck check,
                                    bool has_deadline) const {
  const auto find_trouble = [this, book = request.book, own = request.workers] {
    for (const WorkerId worker : own) {
      if (absl::Status status = workers.CheckHealthy(worker); !status.ok()) return status;
    }
    absl::Status any = workers.CheckAllHealthy();
    if (any.ok() || log->fullness() >= 1) return any;
    return sequencer.queues().BlockedBooks().contains(book) ? any : absl::OkStatus();
  };
  return [find_trouble, check = std::move(check), timeout = WorkerTimeout(has_deadline),
          give_up = kNever]() mutable -> absl::Status {
    absl::Status trouble = find_trouble();
    const absl::Status go_on = check();
    if (!go_on.ok()) return trouble.ok() ? go_on : absl::Status(go_on.code(), trouble.message());
    give_up = trouble.ok() ? kNever : std::min(give_up, MonotonicNow() + timeout);
    return MonotonicNow() < give_up ? absl::OkStatus() : trouble;
  };
}

}  // namespace binfleet
