#include "client/retry_clock.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "binfleet/v1/fleet.pb.h"
#include "grpc/health/v1/health.pb.h"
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

}  // namespace

RetryClock::RetryClock(const Channel& channel, absl::Duration patience, CancelCheck wait)
    : channel_(channel),
      patience_(patience),
      silence_limit_(patience > absl::ZeroDuration() ? std::max(patience, kShortestSilence)
                                                     : kOnlyAttemptSilence),
      probe_interval_(std::min(silence_limit_ / 4, kLongestProbeInterval)),
      wait_(std::move(wait)) {}

absl::Status RetryClock::Attempt(const std::function<absl::Status()>& attempt) {
  attempted_at_ = polled_at_ = probed_at_ = MonotonicNow();
  if (outage_start_) served_at_ = *outage_start_;
  const WaitObserver observer([this](MonotonicTime began) { return OnWait(began); });
  failure_ = attempt();
  SkipSuspension();
  if (!outage_start_) outage_start_ = served_at_;
  return failure_;
}

absl::Status RetryClock::OnWait(MonotonicTime began) {
  SkipSuspension();
  if (!outage_start_ || began > attempted_at_ + kFirstWrites) {
    served_at_ = std::max(served_at_, began);
  }
  const MonotonicTime due =
      std::min(std::max(began, probed_at_) + probe_interval_, served_at_ + silence_limit_);
  if (MonotonicNow() < due) return absl::OkStatus();
  absl::Status status = Probe();
  polled_at_ = probed_at_ = MonotonicNow();
  return status;
}

absl::Status RetryClock::Probe() {
  const absl::Status late = absl::DeadlineExceededError("");
  const auto left = [this] { return served_at_ + silence_limit_ - MonotonicNow(); };
  const MonotonicTime asked_at = MonotonicNow();
  // A health check needs no token and takes no lock, so a busy coordinator answers it too.
  grpc::health::v1::HealthCheckResponse health;
  absl::Status status =
      channel_.Unary("/grpc.health.v1.Health/Check", grpc::health::v1::HealthCheckRequest(), health,
                     WaitAtMost(std::max(left(), kShortestProbe), late, wait_));
  if (absl::IsCancelled(status)) return status;
  if (absl::IsDeadlineExceeded(status)) return absl::UnavailableError("it does not answer");
  const MonotonicTime answered_at = MonotonicNow();
  // A quick refusal is an answer. A late one is gRPC's own timeout, which ends the attempt too.
  if (absl::IsUnavailable(status) && answered_at > asked_at + kShortestProbe) {
    return absl::OkStatus();
  }

  v1::FleetStatus fleet;
  status = channel_.Unary("GetStatus", v1::GetStatusRequest(), fleet,
                          WaitAtMost(kShortestProbe, late, wait_));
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

// The time in which this process was stopped, or did other work, says nothing of the fleet.
void RetryClock::SkipSuspension() {
  const MonotonicTime now = MonotonicNow();
  const absl::Duration gap = now - std::exchange(polled_at_, now);
  if (gap > kLongestPollGap) served_at_ += gap;
}

}  // namespace binfleet
