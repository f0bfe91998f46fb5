#ifndef BINFLEET_SERVER_COORDINATOR_JOURNAL_H_
#define BINFLEET_SERVER_COORDINATOR_JOURNAL_H_

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "core/waiting.h"
#include "server/coordinator/roster.h"

namespace binfleet {

// Stands for one generation of one book.
using BookNumber = uint64_t;

// What one position changes, worker by worker.
using Changes = std::map<WorkerId, std::vector<wire::Change>>;

// The memory that a change takes while it waits.
uint64_t Footprint(const wire::Change& change);

// Committed changes, in order, until their workers have applied them. Thread-safe.
class Journal {
 public:
  // While it lives, no worker gets the book's changes from after the moment that it was made. So
  // a read needs no copy of the cells, and fills go on committing meanwhile.
  class Hold {
   public:
    Hold(Journal& journal, BookNumber book);
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold();

    // Waits until the worker has applied the book's earlier changes, or has been removed.
    absl::Status Await(WorkerId worker, const KeepWaiting& wait) const;

   private:
    Journal& journal_;
    const BookNumber book_;
    uint64_t position_;
  };

  explicit Journal(uint64_t backlog_limit) : backlog_limit_(backlog_limit) {}

  void AddWorker(WorkerId worker);
  void RemoveWorker(WorkerId worker);  // Forgets its changes.

  // Slows fills down to the workers' pace once the backlog has reached its limit. A book that is
  // being read has a backlog of its own, so that a slow reader stops no other.
  absl::Status AwaitRoom(BookNumber book, const KeepWaiting& wait) const;

  // Gives the changes the next position.
  void Append(BookNumber book, Changes changes);

  // Forgets the book's changes and has these workers free it, whatever holds there are.
  void Drop(BookNumber book, const std::set<WorkerId>& workers);

  // Waits for changes that the worker may have, and takes the oldest of them. They count as
  // unapplied until Acknowledge, which must come before the next Take. Returns nothing once the
  // worker has been removed.
  std::optional<wire::ApplyRequest> Take(WorkerId worker);
  void Acknowledge(WorkerId worker);

  uint64_t backlog_bytes() const;

 private:
  using Lanes = std::map<BookNumber, std::deque<wire::Change>>;  // None is empty.

  struct Taken {
    uint64_t first_position;
    uint64_t bytes = 0;
  };

  struct Queue {
    Lanes lanes;
    std::map<BookNumber, Taken> taken;  // Until acknowledged.
    absl::CondVar offered;
  };

  void AppendLocked(BookNumber book, Changes&& changes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool MayGo(const wire::Change& change) const ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  Lanes::iterator OldestLane(Queue& queue) const ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  bool HasApplied(WorkerId worker, BookNumber book, uint64_t position) const
      ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  bool HasRoom(BookNumber book) const ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  void Shrink(BookNumber book, uint64_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Forget(const std::deque<wire::Change>& lane) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // Polls `wait`, without the lock, until `done` holds.
  template <typename Predicate>
  absl::Status AwaitProgress(const Predicate& done, const KeepWaiting& wait) const
      ABSL_LOCKS_EXCLUDED(mutex_);

  const uint64_t backlog_limit_;
  mutable absl::Mutex mutex_;
  mutable absl::CondVar progress_;
  uint64_t position_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t backlog_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<BookNumber, uint64_t> book_bytes_ ABSL_GUARDED_BY(mutex_);  // None is 0.
  std::map<WorkerId, std::shared_ptr<Queue>> queues_ ABSL_GUARDED_BY(mutex_);
  std::multiset<std::pair<BookNumber, uint64_t>> holds_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_JOURNAL_H_
