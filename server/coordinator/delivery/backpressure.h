#ifndef BINFLEET_SERVER_COORDINATOR_DELIVERY_BACKPRESSURE_H_
#define BINFLEET_SERVER_COORDINATOR_DELIVERY_BACKPRESSURE_H_

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <thread>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/coordinator/delivery/sequencer.h"

namespace binfleet {

// Makes commits wait while the backlog or the log has no room for them, or while their book lags:
// a longer queue would not make its workers faster, and would cost memory and delay reads.
// Thread-safe.
//
// Books whose changes cannot flow share half of the backlog, and tasks for shards that cannot
// be saved leave an eighth of the log free. So neither stops the other books.
class Backpressure {
 public:
  struct Limits {
    uint64_t backlog_bytes;
    uint64_t task_bytes;  // A task that is larger than the backlog commits into an empty one.
    uint64_t log_bytes = UINT64_MAX;
  };

  struct Request {
    BookNumber book;
    uint64_t bytes;
    std::function<bool()> is_savable;  // Whether its shards can make checkpoints.
    CancelCheck check;                 // Polled only while the request waits.
  };

  // Keeps the room until it is destroyed, by when the changes are in the queues.
  using Reservation = std::shared_ptr<const void>;
  using Done = std::function<void(absl::StatusOr<Reservation>)>;

  Backpressure(Limits limits, const Sequencer& sequencer);
  ~Backpressure();  // No request may be waiting.

  // Null if the request has to wait.
  Reservation TryReserve(const Request& request) ABSL_LOCKS_EXCLUDED(mutex_);
  // `done` runs on this object's thread, and must not block.
  void Enqueue(Request request, Done done) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  struct Waiter {
    Request request;
    Done done;
  };

  // The backlog with its reservations.
  struct Usage {
    std::map<BookNumber, uint64_t> blocked_books;
    uint64_t blocked = 0;
    uint64_t flowing = 0;
  };

  Usage MeasureUsage() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // `fullness` is the log's own, to which the reservations are added.
  bool LogHasRoom(const Request& request, double fullness) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool BacklogHasRoom(const Request& request, const Usage& usage) const;
  const char* CauseOfWait(const Request& request) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Reservation Reserve(const Request& request) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns false once it is time to stop.
  bool ServeWaiters() ABSL_LOCKS_EXCLUDED(mutex_);

  const Limits limits_;
  const Sequencer& sequencer_;

  absl::Mutex mutex_;
  std::map<BookNumber, uint64_t> reserved_ ABSL_GUARDED_BY(mutex_);
  uint64_t reserved_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::list<Waiter> waiters_ ABSL_GUARDED_BY(mutex_);
  bool flowing_task_waits_ ABSL_GUARDED_BY(mutex_) = false;  // Later ones must not overtake it.
  MonotonicTime next_poll_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::jthread thread_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_DELIVERY_BACKPRESSURE_H_
