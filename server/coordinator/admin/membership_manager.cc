#include "server/coordinator/admin/membership_manager.h"

#include <array>
#include <memory>
#include <utility>

#include "core/bytes.h"
#include "core/status.h"
#include "core/version.h"
#include "rpc/host_port.h"
#include "server/coordinator/delivery/refunds.h"
#include "server/protocol/heartbeat.h"
#include "spdlog/spdlog.h"

namespace binfleet {
namespace {

absl::Status Ping(const WorkerHandle& worker) {
  worker_pb::ApplyRequest nothing;
  *nothing.mutable_membership() = worker.membership;
  const std::array messages = {WorkerClient::ApplyMessage{Pack(nothing)}};
  const CancelCheck briefly = WaitAtMost(kAwayAfter / 2, absl::UnavailableError("no answer"));
  return worker.client->Apply(messages, briefly).status();
}

}  // namespace

MembershipManager::MembershipManager(Options options, WorkerTable& workers, Sequencer& sequencer,
                                     const BookCatalog& catalog)
    : options_(std::move(options)),
      workers_(workers),
      sequencer_(sequencer),
      log_(sequencer.log()),
      catalog_(catalog),
      last_sweep_(workers.clock().Now()) {
  for (const FleetRecord::Worker& worker : log_.recovered().workers) {
    last_id_ = worker.id;
    if (worker.drained) drained_[worker.id] = worker.profile.process();
    if (worker.departed) continue;
    sequencer_.queues().AddWorker(worker.id);
    workers_.Add(MakeHandle(worker.id, worker.profile, 0));
  }
}

WorkerPtr MembershipManager::MakeHandle(WorkerId worker, const worker_pb::Profile& profile,
                                        uint64_t incarnation) const {
  WorkerHandle handle = {.profile = profile, .client = options_.connect(profile.address())};
  handle.membership.set_fleet(log_.recovered().starts.front().incarnation);
  handle.membership.set_coordinator(log_.recovered().starts.back().incarnation);
  handle.membership.set_worker(worker);
  handle.membership.set_incarnation(incarnation);
  return std::make_shared<const WorkerHandle>(std::move(handle));
}

absl::Status MembershipManager::CheckRequest(const worker_pb::RegisterRequest& request) const {
  if (request.protocol() != kWorkerProtocol) {
    return absl::FailedPreconditionError(
        absl::StrCat("the worker (binfleet ", request.version(), ") speaks protocol ",
                     request.protocol(), ", and the coordinator (binfleet ", kVersion,
                     ") protocol ", kWorkerProtocol, "; upgrade the older one"));
  }
  const worker_pb::Profile& profile = request.profile();
  if (profile.durable() != log_.durable()) {
    return absl::FailedPreconditionError(
        absl::StrCat("the ", profile.durable() ? "coordinator" : "worker",
                     " runs --in-memory, but the ", profile.durable() ? "worker" : "coordinator",
                     " has a data directory; give --in-memory to all, or to none"));
  }
  // A worker that gives a wrong address must learn it now, before it is trusted with cells.
  BF_RETURN_IF_ERROR(HostPort::Parse(profile.address()).status());
  BF_RETURN_IF_ERROR(Annotate(Ping(*MakeHandle(0, profile, request.incarnation())),
                              "the coordinator cannot call this worker at ", profile.address()));
  // A worker that keeps nothing just drops the cells that it has from an earlier fleet.
  return profile.durable() ? CheckHistory(request, log_.recovered().starts) : absl::OkStatus();
}

absl::StatusOr<worker_pb::Welcome> MembershipManager::Register(
    const worker_pb::RegisterRequest& request) {
  BF_RETURN_IF_ERROR(CheckRequest(request));
  const worker_pb::Profile& profile = request.profile();
  const absl::MutexLock lock(&mutex_);
  for (const auto& [worker, session] : sessions_) {
    if (session.welcome.membership().incarnation() == request.incarnation()) return session.welcome;
  }
  for (const auto& [worker, process] : drained_) {
    if (process == profile.process()) return worker_pb::Welcome();
  }
  for (const WorkerTable::Entry& entry : workers_.List()) {
    const WorkerHandle& known = *entry.worker;
    const bool same = known.profile.identity() == profile.identity();
    if (profile.durable() && same) {
      BF_RETURN_IF_ERROR(CheckReturn(entry, profile));
      Suspend(known);
      return BeginSession(known.id(), request);
    }
    if (!profile.durable() && (same || known.profile.address() == profile.address())) {
      Remove(known, "was restarted").IgnoreError();
    }
  }
  return BeginSession(++last_id_, request);
}

absl::Status MembershipManager::CheckReturn(const WorkerTable::Entry& known,
                                            const worker_pb::Profile& profile) const {
  const WorkerHandle& worker = *known.worker;
  if (worker.profile.process() != profile.process() && sessions_.contains(worker.id()) &&
      Ping(worker).ok()) {
    return absl::FailedPreconditionError(absl::StrCat(
        worker.Describe(), " is running, and this worker's data directory is a copy of its own"));
  }
  if (profile.memory_budget() >= known.used) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("the tiles of worker ", worker.id(), " take ", FormatBytes(known.used),
                   ", which is more than its --memory of ", FormatBytes(profile.memory_budget())));
}

absl::StatusOr<RejoinPlan> MembershipManager::RecordJoin(
    WorkerId worker, const worker_pb::RegisterRequest& request) {
  BF_ASSIGN_OR_RETURN(const std::vector<Progress> progress, log_.SyncAndApply());
  BF_ASSIGN_OR_RETURN(RejoinPlan plan, PlanRejoin(worker, request, progress, catalog_));
  stored_pb::Entry entry;
  entry.mutable_joined()->set_id(worker);
  *entry.mutable_joined()->mutable_profile() = request.profile();
  BF_RETURN_IF_ERROR(sequencer_.AppendAndSync(std::move(entry)));
  for (const auto& [book, cause] : plan.damage) BF_RETURN_IF_ERROR(catalog_.Damage(book, cause));
  return plan;
}

absl::StatusOr<worker_pb::Welcome> MembershipManager::BeginSession(
    WorkerId worker, const worker_pb::RegisterRequest& request) {
  const bool returns = workers_.Find(worker).ok();
  // Its queues keep changes before the log says what it lacks, so that none falls between the two.
  DeliveryQueues& queues = sequencer_.queues();
  queues.AddWorker(worker);
  queues.Attach(worker);
  absl::StatusOr<RejoinPlan> plan = RecordJoin(worker, request);
  if (!plan.ok()) {
    returns ? queues.Detach(worker) : queues.RemoveWorker(worker);
    return plan.status();
  }
  const worker_pb::Profile& profile = request.profile();
  const WorkerPtr handle = MakeHandle(worker, profile, request.incarnation());
  Session& session = sessions_[worker];
  *session.welcome.mutable_membership() = handle->membership;
  session.welcome.mutable_books()->Add(plan->books.begin(), plan->books.end());
  session.process = LocalProcess::ListeningAt(profile.address());
  session.sender.emplace(handle, std::move(plan->gaps), sequencer_, workers_.clock(),
                         std::bind_front(&BookCatalog::Damage, &catalog_));
  if (profile.durable()) session.checkpointer.emplace(handle, sequencer_, workers_);
  spdlog::info("{} {} with {} on {}", handle->Describe(), returns ? "is back" : "joined",
               FormatBytes(profile.memory_budget()), profile.device());
  workers_.Add(handle);
  return session.welcome;
}

void MembershipManager::Suspend(const WorkerHandle& worker) {
  workers_.Add(MakeHandle(worker.id(), worker.profile, 0));
  workers_.SetUnreachable(worker.id(), true);
  sessions_.erase(worker.id());
}

absl::Status MembershipManager::Heartbeat(const worker_pb::Membership& membership) {
  if (workers_.RecordHeartbeat(membership) != nullptr) return absl::OkStatus();
  return absl::FailedPreconditionError("the membership has ended");
}

void MembershipManager::Leave(const worker_pb::Membership& membership) {
  const absl::MutexLock lock(&mutex_);
  const WorkerPtr worker = workers_.RecordHeartbeat(membership);
  if (worker == nullptr) return;
  if (!worker->profile.durable()) return Remove(*worker, "was stopped").IgnoreError();
  spdlog::info("{} is stopping", worker->Describe());
  Suspend(*worker);
}

std::optional<std::string> MembershipManager::WhyLost(const WorkerTable::Entry& entry,
                                                      const Session& session) const {
  if (session.process) {
    return entry.away() && session.process->HasEnded() ? std::optional("has ended") : std::nullopt;
  }
  const absl::Duration timeout = options_.worker_timeout;
  if (entry.silence <= timeout && session.sender->Outage() <= timeout) return std::nullopt;
  return absl::StrCat("was out of reach for ", absl::FormatDuration(timeout));
}

void MembershipManager::Sweep() {
  const absl::MutexLock lock(&mutex_);
  const MonotonicTime now = workers_.clock().Now();
  // If this process was suspended, the silence was not the workers'.
  if (now - std::exchange(last_sweep_, now) > kAwayAfter) workers_.ResetHeartbeats();
  DeliveryQueues& queues = sequencer_.queues();
  RefundApplied(workers_, queues);
  for (const WorkerTable::Entry& entry : workers_.List()) {
    const WorkerHandle& worker = *entry.worker;
    const auto session = sessions_.find(worker.id());
    if (session == sessions_.end()) continue;
    const ChangeSender& sender = *session->second.sender;
    workers_.SetUnreachable(worker.id(), sender.Outage() > kAwayAfter);
    queues.SetAway(worker.id(), entry.away());
    if (!worker.profile.durable()) {
      if (const auto how = WhyLost(entry, session->second)) Remove(worker, *how).IgnoreError();
    } else if (sender.failed() ||
               (entry.away() && queues.BytesFor(worker.id()) > options_.max_away_bytes)) {
      Suspend(worker);
    }
  }
}

absl::StatusOr<std::vector<std::string>> MembershipManager::Retire(WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  BF_ASSIGN_OR_RETURN(const WorkerTable::Entry entry, workers_.Find(worker));
  if (entry.away()) return Remove(*entry.worker, "was retired");
  return absl::FailedPreconditionError(
      absl::StrCat(entry.worker->Describe(), " is not away; drain it, which loses nothing"));
}

absl::Status MembershipManager::Dismiss(WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  BF_ASSIGN_OR_RETURN(const WorkerTable::Entry entry, workers_.Find(worker));
  BF_RETURN_IF_ERROR(Remove(*entry.worker, "was drained", /*drained=*/true).status());
  drained_[worker] = entry.worker->profile.process();
  return absl::OkStatus();
}

bool MembershipManager::WasDrained(WorkerId worker) const {
  const absl::MutexLock lock(&mutex_);
  return drained_.contains(worker);
}

// In this order, no commit can still reach the worker when the books are told, none follows the
// record of their damage, and no read goes ahead before its book is known to be damaged.
absl::StatusOr<std::vector<std::string>> MembershipManager::Remove(const WorkerHandle& worker,
                                                                   const std::string& how,
                                                                   bool drained) {
  const std::string cause = absl::StrCat(worker.Describe(), " ", how);
  spdlog::info("{}", cause);
  workers_.Remove(worker.id());
  stored_pb::Entry entry;
  entry.mutable_departure()->set_worker(worker.id());
  entry.mutable_departure()->set_drained(drained);
  entry.mutable_damage()->set_cause(cause);
  std::vector<std::string> damaged;
  for (const BookPtr& book : catalog_.List()) {
    const BookState::Loss loss = book->LoseWorker(worker.id(), cause);
    if (loss != BookState::Loss::kNone) entry.mutable_damage()->add_books(book->number());
    if (loss == BookState::Loss::kFirst) damaged.push_back(book->ref().name);
  }
  sessions_.erase(worker.id());
  sequencer_.queues().RemoveWorker(worker.id());
  BF_RETURN_IF_ERROR(sequencer_.AppendOrFailStop(std::move(entry)));
  return damaged;
}

}  // namespace binfleet
