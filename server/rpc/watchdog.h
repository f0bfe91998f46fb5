#ifndef BINFLEET_SERVER_RPC_WATCHDOG_H_
#define BINFLEET_SERVER_RPC_WATCHDOG_H_

#include <atomic>
#include <set>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "core/clock.h"

namespace grpc {
class ServerContextBase;
}

namespace binfleet {

// Cancels calls whose client has stalled, so that none holds memory or disk for ever. Thread-safe.
class Watchdog {
 public:
  // One call's timeout. It must be destroyed before the call is.
  class Timer {
   public:
    Timer(Watchdog& watchdog, grpc::ServerContextBase& call);
    Timer(const Timer&) = delete;
    Timer& operator=(const Timer&) = delete;
    ~Timer();

    void Start(absl::Duration limit) {
      deadline_ = absl::ToInt64Nanoseconds(MonotonicNow() + limit);
    }
    void Stop() { deadline_ = INT64_MAX; }

   private:
    friend class Watchdog;

    Watchdog& watchdog_;
    grpc::ServerContextBase& call_;
    std::atomic<int64_t> deadline_ = INT64_MAX;
  };

  Watchdog();
  ~Watchdog() { stop_.Notify(); }

 private:
  void Sweep();

  absl::Mutex mutex_;
  std::set<Timer*> timers_ ABSL_GUARDED_BY(mutex_);
  absl::Notification stop_;
  std::jthread sweeper_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_RPC_WATCHDOG_H_
