#ifndef BINFLEET_CORE_WAITING_H_
#define BINFLEET_CORE_WAITING_H_

#include <functional>

#include "absl/status/status.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"

namespace binfleet {

// Polled during a wait. Any error ends the wait, and is returned from it.
using KeepWaiting = std::function<absl::Status()>;

inline constexpr absl::Duration kPollInterval = absl::Milliseconds(100);

// Waits while `wait` does, but no longer than `limit` from now; then it fails with `late`.
inline KeepWaiting WaitAtMost(absl::Duration limit, absl::Status late, KeepWaiting wait = nullptr) {
  return [deadline = absl::Now() + limit, late = std::move(late), wait = std::move(wait)] {
    if (absl::Now() > deadline) return late;
    return wait ? wait() : absl::OkStatus();
  };
}

}  // namespace binfleet

#endif  // BINFLEET_CORE_WAITING_H_
