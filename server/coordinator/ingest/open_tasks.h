#ifndef BINFLEET_SERVER_COORDINATOR_INGEST_OPEN_TASKS_H_
#define BINFLEET_SERVER_COORDINATOR_INGEST_OPEN_TASKS_H_

#include <atomic>
#include <cstdint>
#include <set>

#include "absl/synchronization/mutex.h"
#include "core/cancel_check.h"

namespace binfleet {

// The tasks that are open, and the memory that they hold together. Thread-safe.
class OpenTasks {
 public:
  // One open task. Not thread-safe.
  class Lease {
   public:
    explicit Lease(OpenTasks& tasks);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    // Records the memory that the task holds now. Keeping to the limit is the caller's job.
    void SetBytes(uint64_t bytes);
    bool IsOldest() const;

   private:
    OpenTasks& tasks_;
    uint64_t sequence_number_;
    uint64_t bytes_ = 0;
  };

  explicit OpenTasks(uint64_t byte_limit) : byte_limit_(byte_limit) {}

  uint64_t byte_limit() const { return byte_limit_; }
  uint64_t bytes() const { return bytes_; }

  // Waits for the tasks that are open now to end.
  absl::Status AwaitThoseOpenNow(const CancelCheck& check) const;

  // Tells new tasks to try again later.
  void Close() { closed_ = true; }
  bool closed() const { return closed_; }

 private:
  const uint64_t byte_limit_;
  std::atomic<uint64_t> bytes_ = 0;
  std::atomic<bool> closed_ = false;

  mutable absl::Mutex mutex_;
  uint64_t opened_ ABSL_GUARDED_BY(mutex_) = 0;
  std::set<uint64_t> open_ ABSL_GUARDED_BY(mutex_);  // The sequence numbers of the open tasks.
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_INGEST_OPEN_TASKS_H_
