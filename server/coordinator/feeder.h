#ifndef BINFLEET_SERVER_COORDINATOR_FEEDER_H_
#define BINFLEET_SERVER_COORDINATOR_FEEDER_H_

#include <atomic>
#include <functional>
#include <string>
#include <thread>

#include "server/coordinator/journal.h"
#include "server/coordinator/roster.h"

namespace binfleet {

// The thread that carries the journal to one worker. Destroying it forgets what has not arrived.
class Feeder {
 public:
  using OnFailure = std::function<void(BookNumber book, const std::string& cause)>;

  Feeder(MemberPtr member, Journal& journal, OnFailure on_failure);
  ~Feeder();

  // For how long its calls have been failing.
  absl::Duration Outage() const;

 private:
  void Run();
  // Repeats the call until the worker answers, or the feeder stops.
  absl::StatusOr<wire::ApplyResponse> Deliver(const wire::ApplyRequest& request);

  const MemberPtr member_;
  Journal& journal_;
  const OnFailure on_failure_;
  std::atomic<bool> stopping_ = false;
  std::atomic<int64_t> failing_since_ = 0;  // Unix microseconds, or 0.
  std::thread thread_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_FEEDER_H_
