#ifndef BINFLEET_SERVER_COORDINATOR_WATCHDOG_H_
#define BINFLEET_SERVER_COORDINATOR_WATCHDOG_H_

#include <map>

#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "grpcpp/server_context.h"
#include "spdlog/spdlog.h"

namespace binfleet {

// Cancels calls whose client has stalled, so that none holds a book or staged bytes for ever.
// Thread-safe.
class Watchdog {
 public:
  // Runs a blocking read or write of the call, and has it fail if it takes longer than `limit`.
  template <typename Operation>
  bool Guard(grpc::ServerContext* call, absl::Duration limit, const Operation& operation) {
    {
      const absl::MutexLock lock(&mutex_);
      deadlines_[call] = absl::Now() + limit;
    }
    const bool succeeded = operation();
    const absl::MutexLock lock(&mutex_);
    deadlines_.erase(call);
    return succeeded;
  }

  void Sweep() {
    const absl::MutexLock lock(&mutex_);
    for (const auto& [call, deadline] : deadlines_) {
      if (deadline >= absl::Now()) continue;
      spdlog::warn("ending a call whose client, {}, has stalled", call->peer());
      call->TryCancel();
    }
  }

 private:
  absl::Mutex mutex_;
  std::map<grpc::ServerContext*, absl::Time> deadlines_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_WATCHDOG_H_
