#include "server/rpc/watchdog.h"

#include "grpcpp/server_context.h"
#include "spdlog/spdlog.h"

namespace binfleet {

Watchdog::Timer::Timer(Watchdog& watchdog, grpc::ServerContextBase& call)
    : watchdog_(watchdog), call_(call) {
  const absl::MutexLock lock(&watchdog_.mutex_);
  watchdog_.timers_.insert(this);
}

Watchdog::Timer::~Timer() {
  const absl::MutexLock lock(&watchdog_.mutex_);
  watchdog_.timers_.erase(this);
}

Watchdog::Watchdog()
    : sweeper_([this] {
        while (!stop_.WaitForNotificationWithTimeout(absl::Milliseconds(250))) Sweep();
      }) {}

void Watchdog::Sweep() {
  const absl::MutexLock lock(&mutex_);
  const int64_t now = absl::ToInt64Nanoseconds(MonotonicNow());
  for (Timer* timer : timers_) {
    if (timer->deadline_ >= now) continue;
    spdlog::warn("ending a call whose client, {}, has stalled", timer->call_.peer());
    timer->Stop();
    timer->call_.TryCancel();
  }
}

}  // namespace binfleet
