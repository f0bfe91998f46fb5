#include "client/retry_clock.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "binfleet/v1/fleet.pb.h"
#include "rpc/channel_list.h"
#include "rpc/wait_observer.h"

namespace binfleet {
namespace {

// Without patience there is one attempt, and a busy coordinator needs some time to answer it.
constexpr absl::Duration kOnlyAttemptSilence = absl::Seconds(10);
constexpr absl::Duration kShortestSilence = absl::Seconds(1);
constexpr absl::Duration kShortestProbe = absl::Milliseconds(500);
// Thousands of jobs may wait at once.
constexpr absl::Duration kLongestProbeInterval = absl::Seconds(3);
// A retry's first writes only reach the socket's buffer, which is no sign of the fleet.
constexpr absl::Duration kFirstWrites = absl::Seconds(1);
constexpr absl::Duration kLongestPollGap = absl::Seconds(2);

// With several coordinators, a silent one holds an attempt for these two together.
constexpr absl::Duration kFailoverProbeInterval = absl::Seconds(1);
constexpr absl::Duration kFailoverAnswerLimit = absl::Seconds(2);
// One that was silent and then answers may just be overloaded, or behind a slow link.
constexpr absl::Duration kSlowAnswerLimit = absl::Seconds(10);

}  // namespace

RetryClock::RetryClock(absl::Duration patience, CancelCheck wait)
    : patience_(patience),
      silence_limit_(patience > absl::ZeroDuration() ? std::max(patience, kShortestSilence)
                                                     : kOnlyAttemptSilence),
      probe_interval_(std::min(silence_limit_ / 4, kLongestProbeInterval)),
      wait_(std::move(wait)) {}

absl::Status RetryClock::Attempt(const Channel& channel,
                                 const std::function<absl::Status()>& attempt) {
  if (std::exchange(channel_, &channel) != &channel) failure_ = absl::OkStatus();
  attempted_at_ = polled_at_ = probed_at_ = asked_for_workers_at_ = MonotonicNow();
  if (outage_start_) served_at_ = *outage_start_;
  const WaitObserver observer([this](MonotonicTime began) { return OnWait(began); });
  failure_ = attempt();
  SkipSuspension();
  if (!outage_start_) outage_start_ = served_at_;
  return failure_;
}

absl::Status RetryClock::AttemptOneOfSeveral(const Channel& channel,
                                             const std::function<absl::Status()>& attempt,
                                             bool resumes, int& silences) {
  answer_limit_ = silences == 0 ? kFailoverAnswerLimit : kSlowAnswerLimit;
  silent_ = false;
  absl::Status status = Attempt(channel, [&] {
    if (silences > 0 && !resumes) {
      // Short, so that a frozen coordinator does not delay the round that finds a new lead. It
      // grows, so that a slow one gets its turn.
      const WaitObserver none(nullptr);
      absl::Status probed = ProbePeer(channel, kShortestProbe * (7 + silences) / 8, wait_);
      if (absl::IsCancelled(probed)) return probed;
      if (absl::IsDeadlineExceeded(probed)) return Silent();
    }
    return attempt();
  });
  if (silent_ && !status.ok()) ++silences;
  return status;
}

absl::Status RetryClock::OnWait(MonotonicTime began) {
  SkipSuspension();
  if (!outage_start_ || began > attempted_at_ + kFirstWrites) {
    served_at_ = std::max(served_at_, began);
  }
  const MonotonicTime now = MonotonicNow();
  const bool with_workers =
      now >= std::min(std::max(began, asked_for_workers_at_) + probe_interval_,
                      served_at_ + silence_limit_);
  const bool for_failover =
      answer_limit_ && now >= std::max(began, probed_at_) + kFailoverProbeInterval;
  if (!with_workers && !for_failover) return absl::OkStatus();
  absl::Status status = Probe(with_workers);
  polled_at_ = probed_at_ = MonotonicNow();
  if (with_workers) asked_for_workers_at_ = probed_at_;
  return status;
}

absl::Status RetryClock::Probe(bool with_workers) {
  const auto left = [this] { return served_at_ + silence_limit_ - MonotonicNow(); };
  const MonotonicTime asked_at = MonotonicNow();
  absl::Status status =
      answer_limit_
          ? ProbePeer(*channel_, std::clamp(left(), kFailoverAnswerLimit, *answer_limit_), wait_)
          : ProbeOnlyAddress(served_at_ + silence_limit_);
  if (absl::IsCancelled(status)) return status;
  if (absl::IsDeadlineExceeded(status)) return Silent();
  if (!with_workers) return absl::OkStatus();
  const MonotonicTime answered_at = MonotonicNow();
  // A quick refusal is an answer. A late one is gRPC's own timeout, which ends the attempt too.
  if (absl::IsUnavailable(status) && answered_at > asked_at + kShortestProbe) {
    return absl::OkStatus();
  }

  v1::FleetStatus fleet;
  status = channel_->Unary("GetStatus", v1::GetStatusRequest(), fleet,
                           WaitAtMost(kShortestProbe, absl::DeadlineExceededError(""), wait_));
  if (absl::IsCancelled(status)) return status;
  const auto away = std::ranges::find_if(fleet.workers(), &v1::FleetStatus::Worker::away);
  if (away == fleet.workers().end() || patience_ <= absl::ZeroDuration()) {
    served_at_ = answered_at;
    return absl::OkStatus();
  }
  if (left() > absl::ZeroDuration()) return absl::OkStatus();
  if (!failure_.ok()) return failure_;  // The coordinator knows which worker the call needs.
  return absl::UnavailableError(
      absl::StrCat("worker ", away->id(), " at ", away->address(), " is away"));
}

// Behind a load balancer, the host at the end of a connection may have gone while others are there.
// A call leaves its connection only once, since that may just be slow.
absl::Status RetryClock::ProbeOnlyAddress(MonotonicTime end) {
  const auto left = [end] { return std::max(end - MonotonicNow(), kShortestProbe); };
  while (!has_reconnected_ && left() > kSlowAnswerLimit + kFailoverAnswerLimit) {
    absl::Status status = ProbePeer(*channel_, kSlowAnswerLimit, wait_);
    if (!absl::IsDeadlineExceeded(status)) return status;
    const Channel fresh(channel_->address(), /*service=*/"", channel_->credentials());
    if (!ProbePeer(fresh, kFailoverAnswerLimit, wait_).ok()) continue;
    // The coordinator may have woken just now.
    status = ProbePeer(*channel_, kShortestProbe, wait_);
    has_reconnected_ = absl::IsDeadlineExceeded(status);
    if (has_reconnected_) channel_->Reconnect();
    return status;
  }
  return ProbePeer(*channel_, left(), wait_);
}

absl::Status RetryClock::Silent() {
  silent_ = true;
  return absl::UnavailableError("it does not answer");
}

// The time in which this process was stopped, or did other work, says nothing of the fleet.
void RetryClock::SkipSuspension() {
  const MonotonicTime now = MonotonicNow();
  const absl::Duration gap = now - std::exchange(polled_at_, now);
  if (gap > kLongestPollGap) served_at_ += gap;
}

}  // namespace binfleet
