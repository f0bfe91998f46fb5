#ifndef BINFLEET_SERVER_COORDINATOR_QUERY_READ_SCHEDULER_H_
#define BINFLEET_SERVER_COORDINATOR_QUERY_READ_SCHEDULER_H_

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>

#include "absl/synchronization/mutex.h"
#include "core/cancel_check.h"
#include "server/protocol/log_position.h"
#include "server/runtime/executor.h"

namespace binfleet {

// Runs reads on a bounded pool of threads, within a budget of memory. A read that cannot go ahead
// gives up its thread and its pin, and starts again later. Thread-safe.
class ReadScheduler {
 public:
  // One read, as it sees the scheduler. After an error from either of its first two methods, the
  // read must return that error, and must not have sent anything.
  class Ticket {
   public:
    // Raises the read's memory to `bytes`, or has it wait for that.
    absl::Status Reserve(uint64_t bytes);
    // Has the read wait for a worker that is away. `cause` becomes its error if that takes too
    // long.
    absl::Status Postpone(absl::Status cause);
    bool others_wait() const;

   private:
    friend class ReadScheduler;

    ReadScheduler* scheduler_ = nullptr;
    uint64_t wanted_ = 0;
    uint64_t reserved_ = 0;
    bool again_ = false;
    absl::Status postponed_;
  };

  struct Read {
    BookNumber book;
    CancelCheck check;              // It is polled under a lock, so it must take none.
    absl::Duration worker_timeout;  // For how long it may be postponed.
    std::function<absl::Status(Ticket&)> run;
    std::function<void(absl::Status)> done;
  };

  explicit ReadScheduler(uint64_t memory_limit) : memory_limit_(memory_limit) {}

  void Submit(Read read) ABSL_LOCKS_EXCLUDED(mutex_);
  // Blocks, and needs no `done`.
  absl::Status RunAndWait(Read read) ABSL_LOCKS_EXCLUDED(mutex_);

  uint64_t reserved_bytes() const ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  static constexpr size_t kThreads = 32;

  struct Job {
    Read read;
    Ticket ticket;
    MonotonicTime not_before;
    MonotonicTime give_up = kNever;
  };
  using JobPtr = std::shared_ptr<Job>;

  bool TryGrow(Ticket& ticket) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void StartJobs() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Run(const JobPtr& job) ABSL_LOCKS_EXCLUDED(mutex_);
  // Ends the waiting reads that have been cancelled, and starts those that are due.
  void Poll() ABSL_LOCKS_EXCLUDED(mutex_);

  const uint64_t memory_limit_;
  mutable absl::Mutex mutex_;
  std::list<JobPtr> waiting_ ABSL_GUARDED_BY(mutex_);
  std::map<BookNumber, size_t> running_by_book_ ABSL_GUARDED_BY(mutex_);
  size_t running_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t reserved_ ABSL_GUARDED_BY(mutex_) = 0;
  bool memory_is_awaited_ ABSL_GUARDED_BY(mutex_) = false;
  bool polling_ ABSL_GUARDED_BY(mutex_) = false;
  Executor executor_{kThreads + 1};  // One more for Poll.
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_QUERY_READ_SCHEDULER_H_
