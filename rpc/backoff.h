#ifndef BINFLEET_RPC_BACKOFF_H_
#define BINFLEET_RPC_BACKOFF_H_

#include <algorithm>
#include <random>

#include "core/cancel_check.h"
#include "core/status.h"

namespace binfleet {

// Exponential backoff, with jitter so that a thousand jobs do not retry together.
class Backoff {
 public:
  absl::Status Pause(const CancelCheck& wait) {
    std::random_device random;
    const MonotonicTime end =
        MonotonicNow() + delay_ * std::uniform_real_distribution(0.5, 1.0)(random);
    delay_ = std::min(2 * delay_, kLongestDelay);
    while (MonotonicNow() < end) {
      absl::SleepFor(std::min(kPollInterval, end - MonotonicNow()));
      BF_RETURN_IF_ERROR(wait());
    }
    return absl::OkStatus();
  }

 private:
  // Work should go on within a second of a failover.
  static constexpr absl::Duration kLongestDelay = absl::Milliseconds(750);

  absl::Duration delay_ = absl::Milliseconds(50);
};

}  // namespace binfleet

#endif  // BINFLEET_RPC_BACKOFF_H_
