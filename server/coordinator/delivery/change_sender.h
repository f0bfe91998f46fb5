#ifndef BINFLEET_SERVER_COORDINATOR_DELIVERY_CHANGE_SENDER_H_
#define BINFLEET_SERVER_COORDINATOR_DELIVERY_CHANGE_SENDER_H_

#include <atomic>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <thread>

#include "server/coordinator/cluster/worker_table.h"
#include "server/coordinator/delivery/sequencer.h"

namespace binfleet {

// The thread that sends changes to one worker, for one membership: first what the worker lacks from
// the log, and then its queues as tasks commit.
class ChangeSender {
 public:
  // Records that a book has lost cells. It fails only if the log does.
  using OnDamage = std::function<absl::Status(BookNumber, const std::string& cause)>;

  // The worker must have been attached to its queues before `gaps` were computed. What of the gaps
  // is in those queues is sent from there.
  ChangeSender(WorkerPtr worker, std::map<BookNumber, Gap> gaps, Sequencer& sequencer,
               const Clock& clock, OnDamage on_damage);
  ~ChangeSender();  // Detaches the worker.

  // For how long its calls have been failing.
  absl::Duration Outage() const;

  // It could not read the log. The worker must register again, to say how far it has come.
  bool failed() const { return failed_; }

 private:
  absl::Status Run(std::map<BookNumber, Gap> gaps);
  absl::Status CatchUp(std::map<BookNumber, Gap> gaps);
  // Repeats the call until the worker answers, or the sender stops.
  absl::Status Send(std::span<const QueuedChange> changes);

  const WorkerPtr worker_;
  Sequencer& sequencer_;
  const Clock& clock_;
  const OnDamage on_damage_;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> failed_ = false;
  std::atomic<int64_t> failing_since_nanos_ = INT64_MAX;
  std::jthread thread_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_DELIVERY_CHANGE_SENDER_H_
