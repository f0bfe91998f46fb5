#ifndef BINFLEET_SERVER_COORDINATOR_DELIVERY_DELIVERY_QUEUES_H_
#define BINFLEET_SERVER_COORDINATOR_DELIVERY_DELIVERY_QUEUES_H_

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "core/cancel_check.h"
#include "server/coordinator/log/durable_log.h"

namespace binfleet {

// What one position changes on one worker.
struct Delivery {
  LogPosition previous;  // The book's last change for it before these.
  std::vector<worker_pb::Change> changes;
  std::vector<std::string> frames;  // The same, from Journal::Frames.
};
using Deliveries = std::map<WorkerId, Delivery>;

// About the most that one call takes to a worker.
inline constexpr uint64_t kDeliveryBytes = uint64_t{16} << 20;

// Puts all that happens in the fleet in order, and keeps changes in memory until their workers have
// applied them. With an archive, no worker gets a change before it is on the disk. Thread-safe.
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
    absl::Status Await(WorkerId worker, const CancelCheck& wait) const;

    // Fails once it has kept changes from the workers while the archive was full for `limit`. No
    // checkpoint can pass a hold, so by then it is stopping the fills of every book.
    absl::Status CheckHarmless(absl::Duration limit) const;

   private:
    Journal& journal_;
    const BookNumber book_;
    const absl::Time made_ = absl::Now();
    uint64_t position_;
  };

  // While it lives, the worker gets none of the book's changes, and so can save the book while it
  // goes on applying others. One at a time for each worker.
  class Pause {
   public:
    Pause(Journal& journal, WorkerId worker, BookNumber book);
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause();

    // Waits for the changes that the worker was given before.
    absl::Status Await(const CancelCheck& wait) const;

   private:
    Journal& journal_;
    const WorkerId worker_;
    const BookNumber book_;
  };

  // `archive` is null without a data directory.
  Journal(uint64_t backlog_limit, DurableLog* archive);

  DurableLog* archive() const { return archive_; }

  void AddWorker(WorkerId worker);
  void RemoveWorker(WorkerId worker);  // Forgets its changes.

  // Lets Take serve the worker. Returns, for each book, the first change that is still in memory
  // for it. Earlier ones that it lacks must come from the archive, before CaughtUp.
  std::map<BookNumber, LogPosition> Attach(WorkerId worker);
  void CaughtUp(WorkerId worker);
  // Forgets what the worker has taken. Reads wait for it until it has caught up again.
  void Detach(WorkerId worker);

  // Slows fills down to the workers' pace once the backlog, or the archive, has reached its limit.
  // A book that is being read or saved has a backlog of its own, so that it stops no other.
  absl::Status AwaitRoom(BookNumber book, const CancelCheck& wait) const;

  // Waits until the worker has applied the book's changes up to `position`, or has been removed.
  absl::Status AwaitApplied(WorkerId worker, BookNumber book, uint64_t position,
                            const CancelCheck& wait) const;

  // The form in which the archive keeps changes; empty without one. Making it needs no lock.
  std::string Frames(std::span<const worker_pb::Change> changes) const;

  // Lists the deliveries in the entry's commit, and gives them all the next position. On an error
  // nothing but the entry changes.
  absl::StatusOr<uint64_t> Append(stored_pb::Entry& entry, Deliveries deliveries = {});

  // The same for an entry that removes a book. These workers free it, whatever holds there are.
  absl::StatusOr<uint64_t> AppendRemoval(stored_pb::Entry entry, const std::set<WorkerId>& workers);

  // Forgets the book's changes.
  void Forget(BookNumber book);

  // Returns once all that has been appended would survive a crash. No caller may learn of an entry
  // before that.
  absl::Status Sync();

  // Appends and syncs.
  absl::Status Record(stored_pb::Entry entry);

  // The same for what has happened in memory already. If it fails, so does the archive, and the
  // coordinator must start again from what the disk has.
  absl::Status Require(stored_pb::Entry entry);

  // Waits for changes that the worker may have, and takes the oldest of them. They count as
  // unapplied until Acknowledge, which must come before the next Take. Returns nothing once the
  // worker has been detached.
  std::optional<worker_pb::ApplyRequest> Take(WorkerId worker);
  void Acknowledge(WorkerId worker);

  uint64_t backlog_bytes() const;

 private:
  using Lanes = std::map<BookNumber, std::deque<worker_pb::Change>>;  // None is empty.

  struct Taken {
    uint64_t first_position;
    uint64_t bytes = 0;
  };

  struct Queue {
    Lanes lanes;
    std::map<BookNumber, Taken> taken;  // Until acknowledged.
    BookNumber paused = 0;
    bool attached = false;
    bool caught_up = false;
    absl::CondVar offered;
  };

  absl::StatusOr<uint64_t> Number(stored_pb::Entry& entry, std::vector<std::string> frames)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(append_mutex_);
  void Enqueue(uint64_t position, BookNumber book, Deliveries&& deliveries)
      ABSL_LOCKS_EXCLUDED(mutex_);
  Queue* Find(WorkerId worker) const ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  bool MayGo(const worker_pb::Change& change) const ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  Lanes::iterator OldestLane(Queue& queue) const ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  bool HasApplied(WorkerId worker, BookNumber book, uint64_t position) const
      ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  bool HasRoom(BookNumber book) const ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  void ReleaseTaken(Queue& queue) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Shrink(BookNumber book, uint64_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Release(const std::deque<worker_pb::Change>& lane) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // Polls `wait`, without the lock, until `done` holds.
  template <typename Predicate>
  absl::Status AwaitProgress(const Predicate& done, const CancelCheck& wait) const
      ABSL_LOCKS_EXCLUDED(mutex_);

  const uint64_t backlog_limit_;
  DurableLog* const archive_;

  // An entry that has its position is in memory too by the time that this is free.
  absl::Mutex append_mutex_ ABSL_ACQUIRED_BEFORE(mutex_);
  mutable absl::Mutex mutex_;
  mutable absl::CondVar progress_;
  uint64_t position_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t synced_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t backlog_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<BookNumber, uint64_t> book_bytes_ ABSL_GUARDED_BY(mutex_);  // None is 0.
  std::map<WorkerId, std::shared_ptr<Queue>> queues_ ABSL_GUARDED_BY(mutex_);
  std::multiset<std::pair<BookNumber, uint64_t>> holds_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_DELIVERY_DELIVERY_QUEUES_H_
