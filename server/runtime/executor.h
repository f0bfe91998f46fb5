#ifndef BINFLEET_SERVER_RUNTIME_EXECUTOR_H_
#define BINFLEET_SERVER_RUNTIME_EXECUTOR_H_

#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "core/clock.h"

namespace binfleet {

// Runs closures in order on a bounded number of threads, which start when first needed.
// Thread-safe.
class Executor {
 public:
  using Work = std::function<void()>;

  explicit Executor(size_t max_threads) : max_threads_(max_threads) {}
  // Runs what has been posted, drops what is not yet due, and joins the threads.
  ~Executor();

  void Post(Work work) ABSL_LOCKS_EXCLUDED(mutex_);
  void PostAfter(absl::Duration delay, Work work) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  void WakeThread() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Null when the thread should end.
  Work Next() ABSL_LOCKS_EXCLUDED(mutex_);

  const size_t max_threads_;
  absl::Mutex mutex_;
  // Those that wait, and have not been woken. The last goes first, so that a light load stays on
  // few threads: malloc keeps memory for each that has been busy.
  std::vector<absl::CondVar*> sleepers_ ABSL_GUARDED_BY(mutex_);
  std::deque<Work> ready_ ABSL_GUARDED_BY(mutex_);
  std::multimap<MonotonicTime, Work> delayed_ ABSL_GUARDED_BY(mutex_);
  size_t idle_ ABSL_GUARDED_BY(mutex_) = 0;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::thread> threads_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_RUNTIME_EXECUTOR_H_
