#include "server/coordinator/cluster/worker_table.h"

#include <utility>

#include "core/bytes.h"
#include "core/status.h"
#include "server/protocol/heartbeat.h"

namespace binfleet {
namespace {

absl::Status CheckPresent(const WorkerTable::Entry& entry) {
  if (!entry.away()) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat(
      entry.member->Describe(), " is away",
      entry.member->profile.durable() ? "; start it again, or `binfleet retire` it" : ""));
}

absl::Status NoSuchWorker(WorkerId worker) {
  return absl::NotFoundError(absl::StrCat("the fleet has no worker ", worker));
}

}  // namespace

WorkerHandle::WorkerHandle(worker_pb::Membership membership, worker_pb::Profile profile,
                           Credentials credentials)
    : membership(std::move(membership)),
      profile(std::move(profile)),
      channel(this->profile.address(), "binfleet.worker.v1.Worker", std::move(credentials)) {}

bool WorkerHandle::has_gpu() const { return profile.device().starts_with("cuda"); }

std::string WorkerHandle::Describe() const {
  return absl::StrCat("worker ", id(), " (", profile.address(), ")");
}

bool WorkerTable::Entry::away() const { return unreachable || absl::Now() - heard > kAwayAfter; }

template <typename Change>
void WorkerTable::Update(WorkerId worker, const Change& change) {
  const absl::MutexLock lock(&mutex_);
  if (const auto found = entries_.find(worker); found != entries_.end()) change(found->second);
}

void WorkerTable::Add(WorkerPtr member) {
  const absl::MutexLock lock(&mutex_);
  Entry& entry = entries_[member->id()];
  entry.member = std::move(member);
  entry.heard = absl::Now();
  entry.unreachable = false;
}

void WorkerTable::Remove(WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  entries_.erase(worker);
}

WorkerPtr WorkerTable::RecordHeartbeat(const worker_pb::Membership& membership) {
  WorkerPtr member;
  Update(membership.worker(), [&](Entry& entry) {
    if (!IsSame(entry.member->membership, membership)) return;
    entry.heard = absl::Now();
    member = entry.member;
  });
  return member;
}

void WorkerTable::ResetHeartbeats() {
  const absl::MutexLock lock(&mutex_);
  for (auto& [id, entry] : entries_) entry.heard = absl::Now();
}

void WorkerTable::SetUnreachable(WorkerId worker, bool unreachable) {
  Update(worker, [=](Entry& entry) { entry.unreachable = unreachable; });
}

void WorkerTable::SetCheckpointError(WorkerId worker, std::string error) {
  Update(worker, [&](Entry& entry) { entry.checkpoint_error = std::move(error); });
}

absl::Status WorkerTable::BeginDrain(WorkerId worker) {
  absl::Status status = NoSuchWorker(worker);
  Update(worker, [&](Entry& entry) {
    status = entry.draining() ? absl::UnavailableError("another call is draining the worker")
                              : CheckPresent(entry);
    if (status.ok()) entry.drain_state = DrainState::kDraining;
  });
  return status;
}

void WorkerTable::SetDrainState(WorkerId worker, DrainState drain_state) {
  Update(worker, [=](Entry& entry) { entry.drain_state = drain_state; });
}

std::vector<WorkerTable::Entry> WorkerTable::List() const {
  const absl::MutexLock lock(&mutex_);
  std::vector<Entry> entries;
  entries.reserve(entries_.size());
  for (const auto& [id, entry] : entries_) entries.push_back(entry);
  return entries;
}

absl::StatusOr<WorkerTable::Entry> WorkerTable::Find(WorkerId worker) const {
  const absl::MutexLock lock(&mutex_);
  const auto found = entries_.find(worker);
  if (found == entries_.end()) return NoSuchWorker(worker);
  return found->second;
}

absl::StatusOr<WorkerPtr> WorkerTable::FindPresent(WorkerId worker) const {
  const absl::StatusOr<Entry> entry = Find(worker);
  if (!entry.ok()) return absl::UnavailableError(absl::StrCat("worker ", worker, " has left"));
  BF_RETURN_IF_ERROR(CheckPresent(*entry));
  return entry->member;
}

absl::Status WorkerTable::CheckAllWell() const {
  for (const Entry& entry : List()) {
    BF_RETURN_IF_ERROR(CheckPresent(entry));
    if (entry.checkpoint_error.empty()) continue;
    return absl::UnavailableError(absl::StrCat(
        entry.member->Describe(), " cannot make a checkpoint: ", entry.checkpoint_error));
  }
  return absl::OkStatus();
}

absl::Status WorkerTable::Charge(const std::map<WorkerId, uint64_t>& bytes) {
  const absl::MutexLock lock(&mutex_);
  for (const auto& [worker, needed] : bytes) {
    const auto found = entries_.find(worker);
    if (found == entries_.end() || found->second.drain_state == DrainState::kSealed) {
      return absl::UnavailableError(absl::StrCat("worker ", worker, " left during the task"));
    }
    const Entry& entry = found->second;
    if (needed > entry.free()) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "the task does not fit in memory: it needs ", FormatBytes(needed), " on ",
          entry.member->Describe(), ", which has ", FormatBytes(entry.free()), " free of ",
          FormatBytes(entry.budget()), "; delete a book, or add workers and drain this one"));
    }
  }
  for (const auto& [worker, needed] : bytes) entries_[worker].used += needed;
  return absl::OkStatus();
}

void WorkerTable::Refund(WorkerId worker, uint64_t bytes) {
  Update(worker, [=](Entry& entry) { entry.used -= bytes; });
}

void WorkerTable::Restore(WorkerId worker, uint64_t bytes) {
  Update(worker, [=](Entry& entry) { entry.used += bytes; });
}

void WorkerTable::AddClaim(WorkerId worker, int64_t bytes) {
  Update(worker, [=](Entry& entry) { entry.claimed += bytes; });
}

}  // namespace binfleet
