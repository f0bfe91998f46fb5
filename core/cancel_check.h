#ifndef BINFLEET_CORE_CANCEL_CHECK_H_
#define BINFLEET_CORE_CANCEL_CHECK_H_

#include <functional>

#include "absl/status/status.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "core/clock.h"

namespace binfleet {

// Polled during a wait. Any error ends the wait, and is returned from it.
using CancelCheck = std::function<absl::Status()>;

inline constexpr absl::Duration kPollInterval = absl::Milliseconds(100);

// A check that fails with `late` once `limit` has passed, and until then defers to `wait`.
inline CancelCheck WaitAtMost(absl::Duration limit, absl::Status late, CancelCheck wait = nullptr) {
  return [deadline = MonotonicNow() + limit, late = std::move(late), wait = std::move(wait)] {
    if (MonotonicNow() > deadline) return late;
    return wait ? wait() : absl::OkStatus();
  };
}

}  // namespace binfleet

#endif  // BINFLEET_CORE_CANCEL_CHECK_H_
