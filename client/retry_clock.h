#ifndef BINFLEET_CLIENT_RETRY_CLOCK_H_
#define BINFLEET_CLIENT_RETRY_CLOCK_H_

#include <functional>
#include <optional>

#include "absl/status/status.h"
#include "core/cancel_check.h"
#include "rpc/channel.h"

namespace binfleet {

// Measures, over the attempts of one call, for how long the fleet has been unavailable.
//
// An attempt may wait for good reasons, such as a large read or backpressure, so it has no
// deadline. Instead the fleet is probed while it waits. The time counts against `patience` if the
// coordinator is silent, or says that a worker is away.
class RetryClock {
 public:
  RetryClock(absl::Duration patience, CancelCheck wait);

  // Ends the attempt with UNAVAILABLE if the patience runs out meanwhile.
  absl::Status Attempt(const Channel& channel, const std::function<absl::Status()>& attempt);

  // Also ends it if its coordinator is silent for a few seconds, and counts that in `silences`. One
  // that has been silent must first answer a short probe, unless the attempt `resumes` a call.
  absl::Status AttemptOneOfSeveral(const Channel& channel,
                                   const std::function<absl::Status()>& attempt, bool resumes,
                                   int& silences);

  // After an attempt that was UNAVAILABLE.
  absl::Duration remaining() const { return *outage_start_ + patience_ - MonotonicNow(); }

 private:
  absl::Status OnWait(MonotonicTime began);
  absl::Status Probe(bool with_workers);
  absl::Status ProbeOnlyAddress(MonotonicTime end);
  absl::Status Silent();
  void SkipSuspension();

  const absl::Duration patience_;
  const absl::Duration silence_limit_;
  const absl::Duration probe_interval_;
  const CancelCheck wait_;

  // Of the present attempt.
  const Channel* channel_ = nullptr;
  std::optional<absl::Duration> answer_limit_;  // For a probe, if there are other coordinators.
  bool has_reconnected_ = false;
  bool silent_ = false;

  MonotonicTime served_at_ = MonotonicNow();  // The latest sign that the fleet is available.
  MonotonicTime attempted_at_;
  MonotonicTime polled_at_;
  MonotonicTime probed_at_;
  MonotonicTime asked_for_workers_at_;
  std::optional<MonotonicTime> outage_start_;  // Set by the first attempt that fails.
  absl::Status failure_;                       // Of the latest attempt.
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_RETRY_CLOCK_H_
