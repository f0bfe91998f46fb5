#include "server/coordinator/service/coordinator.h"

#include <algorithm>
#include <utility>

#include "core/status.h"
#include "core/version.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/host.h"
#include "server/coordinator/log/file_names.h"
#include "server/coordinator/log/memory_log.h"
#include "server/coordinator/log/move.h"
#include "server/coordinator/log/sql_log.h"
#include "server/protocol/heartbeat.h"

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

v1::FleetStatus::Worker& AddWorker(WorkerId id, const worker_pb::Profile& profile,
                                   v1::FleetStatus& status) {
  v1::FleetStatus::Worker& worker = *status.add_workers();
  worker.set_id(id);
  worker.set_address(profile.address());
  worker.set_device(profile.device());
  worker.set_model(profile.model());
  worker.set_memory_budget(profile.memory_budget());
  return worker;
}

// Sending a group's answers takes longer than its sync, so other threads do that during the next.
void SendAnswers(std::vector<Executor::Work> answers, Executor& executor, size_t threads) {
  if (threads == 0 || answers.size() < 2) {
    for (const Executor::Work& answer : answers) answer();
    return;
  }
  const size_t shares = std::min(threads, answers.size() / 2);
  const auto all = std::make_shared<std::vector<Executor::Work>>(std::move(answers));
  for (size_t share = 0; share < shares; ++share) {
    executor.Post([all, share, shares] {
      for (size_t i = share; i < all->size(); i += shares) std::exchange((*all)[i], nullptr)();
    });
  }
}

// Null for a fleet in memory.
absl::StatusOr<std::unique_ptr<SqlLog>> OpenLog(const CoordinatorOptions& options,
                                                const CoordinatorEnvironment& environment) {
  const SqlLog::Options own = {options.journal_limit, environment.clock,
                               absl::Seconds(options.keep_garbage_seconds),
                               options.accept_loss_until};
  if (environment.directory != nullptr) {
    BF_RETURN_IF_ERROR(CheckNotMoved(*environment.directory));
    return SqlLog::Open(*environment.directory, *environment.store, own);
  }
  if (!environment.shared) return nullptr;
  const auto& [connect, epoch, check, seen] = *environment.shared;
  BF_ASSIGN_OR_RETURN(auto log, SqlLog::TakeOver(connect, epoch, check, *environment.store, own));
  if (seen.fleet() == log->recovered().starts.front().incarnation) {
    BF_RETURN_IF_ERROR(log->CheckHistory(seen.run(), seen.position(), "this coordinator"));
  }
  return log;
}

// Half of the timeout, so that the calls which wait for a lost daemon can still succeed.
absl::Duration GiveUpAfter(const CoordinatorOptions& options) {
  return std::max(absl::Seconds(options.worker_timeout_seconds / 2), kAwayAfter);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Coordinator>> Coordinator::Open(
    const CoordinatorOptions& options, const CoordinatorEnvironment& environment) {
  BF_ASSIGN_OR_RETURN(std::unique_ptr<CommitLog> log, OpenLog(options, environment));
  auto coordinator = std::make_unique<Coordinator>(options, environment, std::move(log));
  Coordinator& self = *coordinator;
  const auto start = [&](std::function<void()> step, std::function<void()> wait = nullptr) {
    const auto once = [step = std::move(step)] {
      step();
      return false;
    };
    self.loops.push_back(environment.start_loop({once, std::move(wait)}));
  };
  if (self.log->durable()) {
    const absl::Status recovered = self.catalog.Recover();
    BF_RETURN_IF_ERROR(self.log->Confirm());  // A later lead's changes would look like damage.
    BF_RETURN_IF_ERROR(Annotate(
        recovered, "cannot load the books in ",
        environment.shared ? "the database" : environment.directory->PathOf(kMetadataName)));
    const auto serve = [&self, threads = environment.answer_threads] {
      SendAnswers(self.log->SyncForWaiters(), self.answer_executor, threads);
    };
    start(serve, [&self] { self.log->AwaitWaiters(); });
  }
  start([&self] { self.log->Maintain(); });
  start([&self] { self.log->CollectGarbage(); });
  start([&self] {
    self.membership.Sweep();
    self.followers.Sweep();
  });
  start([&self] { self.shards.Tick(); });
  return coordinator;
}

Coordinator::Coordinator(const CoordinatorOptions& options,
                         const CoordinatorEnvironment& environment,
                         std::unique_ptr<CommitLog> durable_log)
    : options(options),
      describe_process(environment.describe_process),
      binner(cpu::OpenBackend({.threads = 1})),
      log(durable_log != nullptr ? std::move(durable_log)
                                 : std::make_unique<MemoryLog>(*spill_store)),
      workers(*environment.clock),
      membership(
          {log->durable() ? GiveUpAfter(options) : absl::Seconds(options.worker_timeout_seconds),
           environment.connect, environment.start_loop},
          shards, catalog),
      followers(*log, *environment.clock, GiveUpAfter(options)),
      fill_executor(std::clamp<size_t>(CountCores(), kMinFillThreads, kMaxFillThreads)),
      answer_executor(environment.answer_threads) {}

v1::FleetStatus Coordinator::Describe() const {
  v1::FleetStatus status;
  status.set_version(kVersion);
  for (const auto& [id, profile] : membership.ListAwaitedWorkers()) {
    AddWorker(id, profile, status).set_away(true);
  }
  for (const WorkerTable::Entry& entry : workers.List()) {
    v1::FleetStatus::Worker& worker = AddWorker(entry.worker->id(), entry.worker->profile, status);
    worker.set_memory_used(entry.used);
    worker.set_away(entry.away());
    worker.set_draining(entry.draining);
    worker.set_checkpoint_error(entry.checkpoint_error);
  }
  auto& listed = *status.mutable_workers();
  std::sort(listed.begin(), listed.end(),
            [](const auto& a, const auto& b) { return a.id() < b.id(); });
  v1::FleetStatus::Coordinator& self = *status.add_coordinators();
  describe_process(self);
  self.set_lead(true);
  self.set_staged_bytes(open_tasks.bytes());
  self.set_routed_bytes(routed_bytes.value());
  followers.Describe(status);
  log->Describe(status);
  shards.Describe(status);
  *status.mutable_merges() = reducer.Describe();
  for (const v1::FleetStatus::Coordinator& one : status.coordinators()) {
    status.set_staged_bytes(status.staged_bytes() + one.staged_bytes());
  }
  status.set_backlog_bytes(sequencer.queues().bytes());
  status.set_durable(log->durable());
  status.set_journal_bytes(log->bytes());
  *status.mutable_fills() = DescribeFills(fills);
  status.set_uptime_seconds(uptime.seconds());
  status.set_http_url(HttpUrlOf(options));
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

CancelCheck Coordinator::ForFilling(BookNumber book, std::set<ShardId> own, CancelCheck check,
                                    bool has_deadline) {
  const auto find_trouble = [this, book, own = std::move(own)]() -> absl::Status {
    BF_RETURN_IF_ERROR(shards.CheckSavable(book, own));
    absl::Status any = shards.CheckAllSavable();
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
