#include "server/coordinator/cluster/worker_table.h"

#include <utility>

#include "core/status.h"
#include "server/protocol/heartbeat.h"

namespace binfleet {
namespace {

absl::Status CheckPresent(const WorkerTable::Entry& entry) {
  if (!entry.away()) return absl::OkStatus();
  return absl::UnavailableError(entry.worker->Describe() + " is away");
}

absl::Status NoSuchWorker(WorkerId worker) {
  return absl::NotFoundError(absl::StrCat("the fleet has no worker ", worker));
}

}  // namespace

absl::Status DoesNotFit(const std::string& why) {
  return absl::ResourceExhaustedError("the task does not fit in memory: " + why);
}

bool WorkerHandle::has_gpu() const { return profile.device().starts_with("cuda"); }

std::string WorkerHandle::Describe() const {
  return absl::StrCat("worker ", id(), " (", profile.address(), ")");
}

bool WorkerTable::Entry::away() const { return unreachable || silence > kAwayAfter; }

template <typename Change>
void WorkerTable::Update(WorkerId worker, const Change& change) {
  const absl::MutexLock lock(&mutex_);
  if (const auto found = entries_.find(worker); found != entries_.end()) change(found->second);
}

WorkerTable::Entry WorkerTable::WithSilence(Entry entry) const {
  entry.silence = clock_.Now() - entry.last_heartbeat;
  return entry;
}

void WorkerTable::Add(WorkerPtr worker) {
  const absl::MutexLock lock(&mutex_);
  Entry& entry = entries_[worker->id()];
  entry.worker = std::move(worker);
  entry.last_heartbeat = clock_.Now();
  entry.unreachable = false;
}

void WorkerTable::Remove(WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  entries_.erase(worker);
}

std::optional<WorkerTable::Entry> WorkerTable::RecordHeartbeat(
    const worker_pb::Membership& membership) {
  std::optional<Entry> found;
  Update(membership.worker(), [&](Entry& entry) {
    if (!IsSame(entry.worker->membership, membership)) return;
    entry.last_heartbeat = clock_.Now();
    found = entry;
  });
  return found;
}

void WorkerTable::ResetHeartbeats() {
  const absl::MutexLock lock(&mutex_);
  for (auto& [id, entry] : entries_) entry.last_heartbeat = clock_.Now();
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
    status = entry.draining ? absl::UnavailableError("another call is draining the worker")
                            : CheckPresent(WithSilence(entry));
    if (status.ok()) entry.draining = true;
  });
  return status;
}

void WorkerTable::SetDraining(WorkerId worker, bool draining) {
  Update(worker, [=](Entry& entry) { entry.draining = draining; });
}

void WorkerTable::SetImported(WorkerId worker) {
  Update(worker, [](Entry& entry) { entry.imported = true; });
}

std::vector<WorkerTable::Entry> WorkerTable::List() const {
  const absl::MutexLock lock(&mutex_);
  std::vector<Entry> entries;
  entries.reserve(entries_.size());
  for (const auto& [id, entry] : entries_) entries.push_back(WithSilence(entry));
  return entries;
}

absl::StatusOr<WorkerTable::Entry> WorkerTable::Find(WorkerId worker) const {
  const absl::MutexLock lock(&mutex_);
  const auto found = entries_.find(worker);
  if (found == entries_.end()) return NoSuchWorker(worker);
  return WithSilence(found->second);
}

absl::StatusOr<WorkerPtr> WorkerTable::FindPresent(WorkerId worker) const {
  const absl::StatusOr<Entry> entry = Find(worker);
  if (!entry.ok()) return absl::UnavailableError(absl::StrCat("worker ", worker, " has left"));
  BF_RETURN_IF_ERROR(CheckPresent(*entry));
  return entry->worker;
}

absl::Status WorkerTable::CheckHealthy(WorkerId worker) const {
  const absl::StatusOr<Entry> entry = Find(worker);
  if (!entry.ok()) return absl::OkStatus();  // A worker that has left pins nothing.
  BF_RETURN_IF_ERROR(CheckPresent(*entry));
  if (entry->checkpoint_error.empty()) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat(
      entry->worker->Describe(), " cannot make a checkpoint: ", entry->checkpoint_error));
}

absl::Status WorkerTable::CheckAllHealthy() const {
  for (const Entry& entry : List()) BF_RETURN_IF_ERROR(CheckHealthy(entry.worker->id()));
  return absl::OkStatus();
}

void WorkerTable::AddUsed(WorkerId worker, int64_t bytes) {
  Update(worker, [=](Entry& entry) { entry.used += bytes; });
}

void WorkerTable::AddClaim(WorkerId worker, int64_t bytes) {
  Update(worker, [=](Entry& entry) { entry.claims += bytes; });
}

}  // namespace binfleet
