#include "server/coordinator/registry.h"

#include <memory>
#include <utility>

#include "core/bytes.h"
#include "core/status.h"
#include "server/heartbeat.h"
#include "spdlog/spdlog.h"

namespace binfleet {
namespace {

// A worker that gives a wrong address must learn it now, before it is trusted with cells.
absl::Status CallBack(const wire::RegisterRequest& registration, const Credentials& credentials) {
  BF_RETURN_IF_ERROR(HostPort::Parse(registration.address()).status());
  wire::ApplyRequest nothing;
  nothing.mutable_membership()->set_incarnation(registration.incarnation());
  wire::ApplyResponse answer;
  const absl::Status status =
      Member(nothing.membership(), registration, credentials)
          .channel.Unary("Apply", nothing, answer,
                         WaitAtMost(kAwayAfter / 2, absl::UnavailableError("no answer")));
  return Annotate(status, "the coordinator cannot call this worker at ", registration.address());
}

}  // namespace

absl::StatusOr<wire::Membership> Registry::Register(const wire::RegisterRequest& request) {
  BF_RETURN_IF_ERROR(CallBack(request, credentials_));
  const absl::MutexLock lock(&mutex_);
  for (const Roster::Entry& entry : roster_.List()) {
    const Member& known = *entry.member;
    if (known.membership.incarnation() == request.incarnation()) return known.membership;
    if (known.registration.address() == request.address()) Lose(known, "was restarted");
  }
  wire::Membership membership;
  membership.set_fleet(fleet_);
  membership.set_worker(++last_id_);
  membership.set_incarnation(request.incarnation());
  auto member = std::make_shared<const Member>(membership, request, credentials_);
  const auto damage = [this](BookNumber number, const std::string& cause) {
    for (const BookPtr& book : catalog_.List()) {
      if (book->number() == number) book->Damage(cause);
    }
  };
  // The journal must know a worker before any task can be routed to it.
  feeders_.try_emplace(member->id(), member, journal_, damage);
  spdlog::info("{} joined with {} on {}", member->Describe(), FormatBytes(request.memory_budget()),
               request.device());
  roster_.Add(std::move(member));
  return membership;
}

absl::Status Registry::Heartbeat(const wire::Membership& membership) {
  if (roster_.Hear(membership) != nullptr) return absl::OkStatus();
  return absl::FailedPreconditionError("the worker is not in this fleet");
}

void Registry::Leave(const wire::Membership& membership) {
  const absl::MutexLock lock(&mutex_);
  if (const MemberPtr member = roster_.Hear(membership)) Lose(*member, "was stopped");
}

void Registry::Sweep(absl::Duration timeout) {
  const absl::MutexLock lock(&mutex_);
  const absl::Time now = absl::Now();
  // If this process was suspended, or the clock jumped, the silence was not the workers'.
  if (now - std::exchange(swept_, now) > kAwayAfter) roster_.Excuse();
  for (const Roster::Entry& entry : roster_.List()) {
    if (now - entry.heard > timeout || feeders_.at(entry.member->id()).Outage() > timeout) {
      Lose(*entry.member, absl::StrCat("was out of reach for ", absl::FormatDuration(timeout)));
    }
  }
}

// In this order, no commit can still reach the worker when the books are told, and no read is let
// go before its book is known to be damaged.
void Registry::Lose(const Member& member, const std::string& how) {
  spdlog::info("{} {}", member.Describe(), how);
  roster_.Remove(member.id());
  for (const BookPtr& book : catalog_.List()) book->LoseWorker(member, how);
  feeders_.erase(member.id());
}

}  // namespace binfleet
