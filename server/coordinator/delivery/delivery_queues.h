#ifndef BINFLEET_SERVER_COORDINATOR_DELIVERY_DELIVERY_QUEUES_H_
#define BINFLEET_SERVER_COORDINATOR_DELIVERY_DELIVERY_QUEUES_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "core/cancel_check.h"
#include "core/clock.h"
#include "rpc/channel.h"
#include "server/coordinator/delivery/read_pins.h"

namespace binfleet {

struct QueuedChange {
  BookNumber book;
  LogPosition position;
  Packet bytes;       // The serialized change, without those two.
  bool drop = false;  // It frees the book, and so passes pins and pauses.
};

// About the most that one call takes to a worker.
inline constexpr uint64_t kDeliveryBytes = uint64_t{16} << 20;

// Keeps committed changes in memory, for each worker and book, until the worker has applied them.
// No change leaves before it is synced. Thread-safe.
class DeliveryQueues {
 public:
  // While it lives, no worker gets the book's changes from after the moment that it was made. Fills
  // go on committing meanwhile.
  class ReadPin {
   public:
    ReadPin(DeliveryQueues& queues, BookNumber book);
    ReadPin(const ReadPin&) = delete;
    ReadPin& operator=(const ReadPin&) = delete;
    ~ReadPin();

    // Waits until the worker has applied the book's earlier changes, or has been removed.
    absl::Status Await(WorkerId worker, const CancelCheck& check) const {
      return queues_.AwaitApplied(worker, book_, position_, check);
    }
    bool HoldsBackChanges() const;

   private:
    DeliveryQueues& queues_;
    const BookNumber book_;
    uint64_t position_;
  };

  // While it lives, the worker gets none of the book's changes, and so can save the book while it
  // goes on applying others. One at a time for each worker.
  class CheckpointPause {
   public:
    CheckpointPause(DeliveryQueues& queues, WorkerId worker, BookNumber book);
    CheckpointPause(const CheckpointPause&) = delete;
    CheckpointPause& operator=(const CheckpointPause&) = delete;
    ~CheckpointPause();

    // Waits for the changes that the worker was given before.
    absl::Status Await(const CancelCheck& check) const;

   private:
    DeliveryQueues& queues_;
    const WorkerId worker_;
    const BookNumber book_;
  };

  explicit DeliveryQueues(uint64_t synced) : position_(synced), synced_(synced) {}

  // A worker starts detached: its changes are dropped as soon as they could be sent, since the log
  // can replay them. Those that a pin holds back stay, so a replay never passes a read's cut.
  void AddWorker(WorkerId worker);
  void RemoveWorker(WorkerId worker);
  void Detach(WorkerId worker);

  // From now on, keeps the worker's changes for Take.
  void Attach(WorkerId worker);
  // For each book, the first change that is in memory for the worker. Earlier ones that it lacks
  // must be replayed before CaughtUp, for which reads wait.
  std::map<BookNumber, LogPosition> FirstQueued(WorkerId worker) const;
  void CaughtUp(WorkerId worker);
  bool IsReplaying(WorkerId worker) const;  // Attached, and not caught up.

  // Its changes wait for a worker that is away, and so count as blocked.
  void SetAway(WorkerId worker, bool away);

  // Positions must rise. Changes for a worker that has been removed are dropped.
  void Enqueue(uint64_t position, std::map<WorkerId, std::vector<QueuedChange>> changes);
  void SetSynced(uint64_t position);
  void ForgetBook(BookNumber book);

  // Waits for changes that the worker may have, and takes the oldest. They count as unapplied until
  // Acknowledge, which must come before the next Take. Empty once the worker has been detached.
  // Small changes that nobody waits for are left to gather briefly, so that one call takes many.
  std::vector<QueuedChange> Take(WorkerId worker);
  void Acknowledge(WorkerId worker);

  // Waits until the worker has applied the book's changes up to `position`, or has been removed.
  absl::Status AwaitApplied(WorkerId worker, BookNumber book, uint64_t position,
                            const CancelCheck& check) const;
  bool IsApplied(WorkerId worker, BookNumber book, uint64_t position) const;
  // Returns when memory has been freed or a book unblocked, or else after `timeout`.
  void AwaitProgress(absl::Duration timeout) const;

  uint64_t bytes() const { return bytes_; }
  uint64_t BytesFor(WorkerId worker) const;
  // The books whose changes cannot flow, because of a pin, a pause or a worker that is away, with
  // the bytes of each.
  std::map<BookNumber, uint64_t> BlockedBooks() const;

 private:
  using QueuesByBook = std::map<BookNumber, std::deque<QueuedChange>>;  // None is empty.

  struct InFlight {
    uint64_t first_position;
    uint64_t bytes = 0;
  };

  struct Worker {
    QueuesByBook books;
    std::map<BookNumber, InFlight> in_flight;
    uint64_t bytes = 0;  // Of both.
    BookNumber paused = 0;
    bool attached = false;
    bool caught_up = false;
    bool away = false;
    MonotonicTime gather_until;
    bool gathering = false;
    absl::CondVar sendable;
  };

  Worker* Find(WorkerId worker) const ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  bool MaySend(const QueuedChange& change) const ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  QueuesByBook::iterator OldestSendable(Worker& worker) const ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  bool HasApplied(WorkerId worker, BookNumber book, uint64_t position) const
      ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  // Wakes the worker's sender or, if it is detached, drops what could be sent.
  void Offer(Worker& worker) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ReleaseInFlight(Worker& worker) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ReleaseQueue(Worker& worker, BookNumber book) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Release(Worker& worker, BookNumber book, uint64_t bytes)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  bool ShouldGather(const Worker& worker) const ABSL_SHARED_LOCKS_REQUIRED(mutex_);

  // Polls `check`, without the lock, until `done` holds.
  template <typename Predicate>
  absl::Status AwaitUntil(const Predicate& done, const CancelCheck& check) const
      ABSL_LOCKS_EXCLUDED(mutex_);

  mutable absl::Mutex mutex_;
  mutable absl::CondVar progress_;
  mutable int waiters_ ABSL_GUARDED_BY(mutex_) = 0;  // Threads in AwaitUntil.
  uint64_t position_ ABSL_GUARDED_BY(mutex_);
  uint64_t synced_ ABSL_GUARDED_BY(mutex_);
  std::atomic<uint64_t> bytes_ = 0;                                    // Changed under the lock.
  std::map<BookNumber, uint64_t> book_bytes_ ABSL_GUARDED_BY(mutex_);  // None is 0.
  std::map<WorkerId, std::shared_ptr<Worker>> workers_ ABSL_GUARDED_BY(mutex_);
  ReadPins pins_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_DELIVERY_DELIVERY_QUEUES_H_
