#include "server/coordinator/roster.h"

#include <utility>

#include "core/bytes.h"
#include "core/status.h"
#include "server/heartbeat.h"

namespace binfleet {

Member::Member(wire::Membership membership, wire::RegisterRequest registration,
               Credentials credentials)
    : membership(std::move(membership)),
      registration(std::move(registration)),
      channel(this->registration.address(), "binfleet.worker.v1.Worker", std::move(credentials)) {}

bool Member::has_gpu() const { return registration.device().starts_with("cuda"); }

std::string Member::Describe() const {
  return absl::StrCat("worker ", id(), " (", registration.address(), ")");
}

bool Roster::Entry::away() const { return absl::Now() - heard > kAwayAfter; }

void Roster::Add(MemberPtr member) {
  const absl::MutexLock lock(&mutex_);
  const WorkerId id = member->id();
  entries_[id] = {.member = std::move(member), .heard = absl::Now()};
}

void Roster::Remove(WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  entries_.erase(worker);
}

MemberPtr Roster::Hear(const wire::Membership& membership) {
  const absl::MutexLock lock(&mutex_);
  const auto found = entries_.find(membership.worker());
  if (found == entries_.end()) return nullptr;
  Entry& entry = found->second;
  const wire::Membership& known = entry.member->membership;
  if (known.fleet() != membership.fleet() || known.incarnation() != membership.incarnation()) {
    return nullptr;
  }
  entry.heard = absl::Now();
  return entry.member;
}

void Roster::Excuse() {
  const absl::MutexLock lock(&mutex_);
  for (auto& [id, entry] : entries_) entry.heard = absl::Now();
}

std::vector<Roster::Entry> Roster::List() const {
  const absl::MutexLock lock(&mutex_);
  std::vector<Entry> entries;
  entries.reserve(entries_.size());
  for (const auto& [id, entry] : entries_) entries.push_back(entry);
  return entries;
}

absl::Status Roster::Charge(const std::map<WorkerId, uint64_t>& bytes) {
  const absl::MutexLock lock(&mutex_);
  for (const auto& [worker, needed] : bytes) {
    const auto found = entries_.find(worker);
    if (found == entries_.end()) {
      return absl::UnavailableError(absl::StrCat("worker ", worker, " left during the task"));
    }
    const Entry& entry = found->second;
    if (needed > entry.free()) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the task does not fit in memory: it needs ", FormatBytes(needed), " on ",
                       entry.member->Describe(), ", which has ", FormatBytes(entry.free()),
                       " free of ", FormatBytes(entry.budget()),
                       "; delete a book, or restore a snapshot of this one into a larger fleet"));
    }
  }
  for (const auto& [worker, needed] : bytes) entries_[worker].used += needed;
  return absl::OkStatus();
}

void Roster::AddClaim(WorkerId worker, int64_t bytes) {
  const absl::MutexLock lock(&mutex_);
  if (const auto found = entries_.find(worker); found != entries_.end()) {
    found->second.claimed += bytes;
  }
}

void Roster::Refund(WorkerId worker, uint64_t bytes) {
  const absl::MutexLock lock(&mutex_);
  if (const auto found = entries_.find(worker); found != entries_.end()) {
    found->second.used -= bytes;
  }
}

}  // namespace binfleet
