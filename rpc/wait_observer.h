#ifndef BINFLEET_RPC_WAIT_OBSERVER_H_
#define BINFLEET_RPC_WAIT_OBSERVER_H_

#include <functional>
#include <utility>

#include "absl/status/status.h"
#include "core/clock.h"

namespace binfleet {

// While it lives, every Call that waits on this thread polls it beside its own CancelCheck. That
// includes a call which was started earlier, as a task's stream is.
class WaitObserver {
 public:
  // Gets the time at which the present read or write began. An error ends the call. It may make
  // calls of its own, which are not observed.
  using Check = std::function<absl::Status(MonotonicTime began)>;

  explicit WaitObserver(Check check)
      : check_(std::move(check)), outer_(std::exchange(Current(), this)) {}
  WaitObserver(const WaitObserver&) = delete;
  WaitObserver& operator=(const WaitObserver&) = delete;
  ~WaitObserver() { Current() = outer_; }

  static absl::Status Poll(MonotonicTime began) {
    const WaitObserver* observer = Current();
    if (observer == nullptr || !observer->check_) return absl::OkStatus();
    const WaitObserver none(nullptr);
    return observer->check_(began);
  }

 private:
  static const WaitObserver*& Current() {
    thread_local const WaitObserver* current = nullptr;
    return current;
  }

  const Check check_;
  const WaitObserver* const outer_;
};

}  // namespace binfleet

#endif  // BINFLEET_RPC_WAIT_OBSERVER_H_
