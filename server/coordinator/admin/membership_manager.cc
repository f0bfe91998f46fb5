#include "server/coordinator/admin/membership_manager.h"

#include <memory>
#include <utility>

#include "core/bytes.h"
#include "core/status.h"
#include "core/version.h"
#include "rpc/host_port.h"
#include "server/protocol/heartbeat.h"
#include "server/protocol/random_id.h"
#include "spdlog/spdlog.h"

namespace binfleet {

Registry::Registry(WorkerTable& workers, Journal& journal, const BookCatalog& catalog,
                   Credentials credentials)
    : workers_(workers),
      journal_(journal),
      archive_(journal.archive()),
      catalog_(catalog),
      credentials_(std::move(credentials)),
      incarnation_(archive_ == nullptr ? RandomId() : archive_->record().starts.back().incarnation),
      fleet_(archive_ == nullptr ? incarnation_ : archive_->record().starts.front().incarnation) {
  if (archive_ == nullptr) return;
  for (const FleetRecord::Worker& worker : archive_->record().workers) {
    last_id_ = worker.id;
    if (worker.drained) drained_[worker.id] = worker.profile.process();
    if (worker.departed) continue;
    journal_.AddWorker(worker.id);
    workers_.Add(MakeMember(worker.id, worker.profile, 0));
  }
}

WorkerPtr Registry::MakeMember(WorkerId worker, const worker_pb::Profile& profile,
                               uint64_t incarnation) const {
  worker_pb::Membership membership;
  membership.set_fleet(fleet_);
  membership.set_coordinator(incarnation_);
  membership.set_worker(worker);
  membership.set_incarnation(incarnation);
  return std::make_shared<const WorkerHandle>(membership, profile, credentials_);
}

absl::Status Registry::Ping(const WorkerHandle& member) const {
  worker_pb::ApplyRequest nothing;
  *nothing.mutable_membership() = member.membership;
  worker_pb::ApplyResponse answer;
  return member.channel.Unary("Apply", nothing, answer,
                              WaitAtMost(kAwayAfter / 2, absl::UnavailableError("no answer")));
}

absl::StatusOr<worker_pb::Welcome> Registry::Register(const worker_pb::RegisterRequest& request) {
  if (request.protocol() != kWorkerProtocol) {
    return absl::FailedPreconditionError(
        absl::StrCat("the worker (binfleet ", request.version(), ") speaks protocol ",
                     request.protocol(), ", and the coordinator (binfleet ", kVersion,
                     ") protocol ", kWorkerProtocol, "; upgrade the older one"));
  }
  const worker_pb::Profile& profile = request.profile();
  if (profile.durable() != (archive_ != nullptr)) {
    return absl::FailedPreconditionError(
        absl::StrCat("the ", profile.durable() ? "coordinator" : "worker",
                     " runs --in-memory, but the ", profile.durable() ? "worker" : "coordinator",
                     " has a data directory; give --in-memory to all, or to none"));
  }
  // A worker that gives a wrong address must learn it now, before it is trusted with cells.
  BF_RETURN_IF_ERROR(HostPort::Parse(profile.address()).status());
  BF_RETURN_IF_ERROR(Annotate(Ping(*MakeMember(0, profile, request.incarnation())),
                              "the coordinator cannot call this worker at ", profile.address()));
  if (archive_ != nullptr) BF_RETURN_IF_ERROR(CheckHistory(request, archive_->record().starts));

  const absl::MutexLock lock(&mutex_);
  for (const auto& [worker, session] : sessions_) {
    if (session.welcome.membership().incarnation() == request.incarnation()) return session.welcome;
  }
  for (const auto& [worker, process] : drained_) {
    if (process == profile.process()) return worker_pb::Welcome();
  }
  for (const WorkerTable::Entry& entry : workers_.List()) {
    const WorkerHandle& known = *entry.member;
    const bool same = known.profile.identity() == profile.identity();
    if (archive_ != nullptr && same) {
      BF_RETURN_IF_ERROR(CheckReturn(entry, profile));
      Suspend(known);
      return Begin(known.id(), request);
    }
    if (archive_ == nullptr && (same || known.profile.address() == profile.address())) {
      Lose(known, "was restarted").IgnoreError();
    }
  }
  return Begin(++last_id_, request);
}

absl::Status Registry::CheckReturn(const WorkerTable::Entry& known,
                                   const worker_pb::Profile& profile) const {
  const WorkerHandle& member = *known.member;
  if (member.profile.process() != profile.process() && sessions_.contains(member.id()) &&
      Ping(member).ok()) {
    return absl::FailedPreconditionError(absl::StrCat(
        member.Describe(), " is running, and this worker's data directory is a copy of its own"));
  }
  if (profile.memory_budget() >= known.used) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("the tiles of worker ", member.id(), " take ", FormatBytes(known.used),
                   ", which is more than its --memory of ", FormatBytes(profile.memory_budget())));
}

absl::StatusOr<worker_pb::Welcome> Registry::Begin(WorkerId worker,
                                                   const worker_pb::RegisterRequest& request) {
  const worker_pb::Profile& profile = request.profile();
  RejoinPlan admission;
  if (archive_ != nullptr) {
    BF_ASSIGN_OR_RETURN(const std::vector<Progress> progress, archive_->SyncAndApply());
    BF_ASSIGN_OR_RETURN(admission, PlanRejoin(worker, request, progress, catalog_));
    stored_pb::Entry entry;
    entry.mutable_joined()->set_id(worker);
    *entry.mutable_joined()->mutable_profile() = profile;
    BF_RETURN_IF_ERROR(journal_.Record(std::move(entry)));
    for (const auto& [book, cause] : admission.damage) {
      BF_RETURN_IF_ERROR(catalog_.Damage(book, cause));
    }
  }
  const bool returns = workers_.Find(worker).ok();
  // The journal must know a worker before any task can be routed to it.
  if (!returns) journal_.AddWorker(worker);
  const WorkerPtr member = MakeMember(worker, profile, request.incarnation());
  Session& session = sessions_[worker];
  *session.welcome.mutable_membership() = member->membership;
  session.welcome.mutable_books()->Add(admission.books.begin(), admission.books.end());
  session.process = LocalProcess::ListeningAt(profile.address());
  session.feeder.emplace(member, std::move(admission.gaps), journal_, catalog_);
  if (archive_ != nullptr) session.checkpointer.emplace(member, journal_, workers_);
  spdlog::info("{} {} with {} on {}", member->Describe(), returns ? "is back" : "joined",
               FormatBytes(profile.memory_budget()), profile.device());
  workers_.Add(member);
  return session.welcome;
}

void Registry::Suspend(const WorkerHandle& member) {
  workers_.Add(MakeMember(member.id(), member.profile, 0));
  workers_.SetUnreachable(member.id(), true);
  sessions_.erase(member.id());
}

absl::Status Registry::Heartbeat(const worker_pb::Membership& membership) {
  if (workers_.RecordHeartbeat(membership) != nullptr) return absl::OkStatus();
  return absl::FailedPreconditionError("the membership has ended");
}

void Registry::Leave(const worker_pb::Membership& membership) {
  const absl::MutexLock lock(&mutex_);
  const WorkerPtr member = workers_.RecordHeartbeat(membership);
  if (member == nullptr) return;
  if (archive_ == nullptr) return Lose(*member, "was stopped").IgnoreError();
  spdlog::info("{} is stopping", member->Describe());
  Suspend(*member);
}

void Registry::Sweep(absl::Duration timeout) {
  const absl::MutexLock lock(&mutex_);
  const absl::Time now = absl::Now();
  // If this process was suspended, or the clock jumped, the silence was not the workers'.
  if (now - std::exchange(swept_, now) > kAwayAfter) workers_.ResetHeartbeats();
  for (const WorkerTable::Entry& entry : workers_.List()) {
    const auto session = sessions_.find(entry.member->id());
    if (session == sessions_.end()) continue;
    const ChangeSender& feeder = *session->second.feeder;
    workers_.SetUnreachable(entry.member->id(), feeder.Outage() > kAwayAfter);
    if (feeder.failed()) {
      Suspend(*entry.member);
    } else if (archive_ != nullptr) {
      continue;
    } else if (const std::optional<LocalProcess>& process = session->second.process) {
      if (entry.away() && process->HasEnded()) Lose(*entry.member, "has ended").IgnoreError();
    } else if (now - entry.heard > timeout || feeder.Outage() > timeout) {
      Lose(*entry.member, absl::StrCat("was out of reach for ", absl::FormatDuration(timeout)))
          .IgnoreError();
    }
  }
}

absl::StatusOr<std::vector<std::string>> Registry::Retire(WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  BF_ASSIGN_OR_RETURN(const WorkerTable::Entry entry, workers_.Find(worker));
  if (entry.away()) return Lose(*entry.member, "was retired");
  return absl::FailedPreconditionError(
      absl::StrCat(entry.member->Describe(), " is not away; drain it, which loses nothing"));
}

absl::Status Registry::Dismiss(WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  BF_ASSIGN_OR_RETURN(const WorkerTable::Entry entry, workers_.Find(worker));
  BF_RETURN_IF_ERROR(Lose(*entry.member, "was drained", /*drained=*/true).status());
  drained_[worker] = entry.member->profile.process();
  return absl::OkStatus();
}

bool Registry::WasDrained(WorkerId worker) const {
  const absl::MutexLock lock(&mutex_);
  return drained_.contains(worker);
}

// In this order, no commit can still reach the worker when the books are told, none follows the
// record of their damage, and no read is let go before its book is known to be damaged.
absl::StatusOr<std::vector<std::string>> Registry::Lose(const WorkerHandle& member,
                                                        const std::string& how, bool drained) {
  const std::string cause = absl::StrCat(member.Describe(), " ", how);
  spdlog::info("{}", cause);
  workers_.Remove(member.id());
  stored_pb::Entry entry;
  entry.mutable_departure()->set_worker(member.id());
  entry.mutable_departure()->set_drained(drained);
  entry.mutable_damage()->set_cause(cause);
  std::vector<std::string> damaged;
  for (const BookPtr& book : catalog_.List()) {
    const BookState::Loss loss = book->LoseWorker(member.id(), cause);
    if (loss != BookState::Loss::kNone) entry.mutable_damage()->add_books(book->number());
    if (loss == BookState::Loss::kFirst) damaged.push_back(book->ref().name);
  }
  sessions_.erase(member.id());
  journal_.RemoveWorker(member.id());
  BF_RETURN_IF_ERROR(journal_.Require(std::move(entry)));
  return damaged;
}

}  // namespace binfleet
