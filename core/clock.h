// Time for timeouts, which must not jump when someone sets the system's clock.
#ifndef BINFLEET_CORE_CLOCK_H_
#define BINFLEET_CORE_CLOCK_H_

#include <chrono>

#include "absl/time/time.h"

namespace binfleet {

// The time since an arbitrary origin. Unlike std::chrono's time points it may be infinite.
using MonotonicTime = absl::Duration;

inline constexpr MonotonicTime kNever = absl::InfiniteDuration();

inline MonotonicTime MonotonicNow() {
  return absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
}

// For code whose timeouts tests need to drive. Thread-safe.
class Clock {
 public:
  // The one that MonotonicNow reads.
  static const Clock& Real() {
    static const Clock* const kReal = new Clock;
    return *kReal;
  }

  virtual ~Clock() = default;
  virtual MonotonicTime Now() const { return MonotonicNow(); }
};

}  // namespace binfleet

#endif  // BINFLEET_CORE_CLOCK_H_
