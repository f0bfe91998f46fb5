#ifndef BINFLEET_SERVER_RPC_WATCHDOG_H_
#define BINFLEET_SERVER_RPC_WATCHDOG_H_

#include <map>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"
#include "grpcpp/server_context.h"
#include "spdlog/spdlog.h"

namespace binfleet {

// Cancels calls whose client has stalled, so that none holds a thread, a book or staged bytes for
// ever. Thread-safe.
class Watchdog {
 public:
  ~Watchdog() { stop_.Notify(); }

  // The call must be released before it is destroyed.
  void Watch(grpc::ServerContextBase* call, absl::Duration limit) {
    const absl::MutexLock lock(&mutex_);
    deadlines_[call] = absl::Now() + limit;
  }

  void Release(grpc::ServerContextBase* call) {
    const absl::MutexLock lock(&mutex_);
    deadlines_.erase(call);
  }

 private:
  void Sweep() {
    const absl::MutexLock lock(&mutex_);
    const absl::Time now = absl::Now();
    for (auto& [call, deadline] : deadlines_) {
      if (deadline >= now) continue;
      spdlog::warn("ending a call whose client, {}, has stalled", call->peer());
      call->TryCancel();
      deadline = absl::InfiniteFuture();
    }
  }

  absl::Mutex mutex_;
  std::map<grpc::ServerContextBase*, absl::Time> deadlines_ ABSL_GUARDED_BY(mutex_);
  absl::Notification stop_;
  std::jthread sweeper_{[this] {
    while (!stop_.WaitForNotificationWithTimeout(absl::Milliseconds(250))) Sweep();
  }};
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_RPC_WATCHDOG_H_
