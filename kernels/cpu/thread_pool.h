#ifndef BINFLEET_KERNELS_CPU_THREAD_POOL_H_
#define BINFLEET_KERNELS_CPU_THREAD_POOL_H_

#include <cstddef>
#include <deque>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "core/batch.h"

namespace binfleet::cpu {

// How many threads, up to `most`, are worth using for this many entries or cells.
size_t ThreadsWorthUsing(size_t work, size_t most);

// A fork-join pool, in which the caller works too. Threads start when first needed. Thread-safe.
class ThreadPool {
 public:
  // `threads` includes the caller's.
  explicit ThreadPool(size_t threads) : threads_(threads) {}
  ~ThreadPool();

  size_t ThreadsFor(size_t work) const { return ThreadsWorthUsing(work, threads_); }

  // Calls `run` with each of 0..parts-1, and waits. The caller takes parts too, so a busy pool
  // never holds it up.
  void ForEach(size_t parts, absl::FunctionRef<void(size_t part)> run) ABSL_LOCKS_EXCLUDED(mutex_);

  // Cuts 0..count-1 into ThreadsFor(count) parts, and calls `run` with each and its number.
  void ForEachRange(size_t count, absl::FunctionRef<void(Run part, size_t thread)> run)
      ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  struct Job {
    absl::FunctionRef<void(size_t)> run;
    size_t parts = 0;
    size_t started = 0;
    size_t finished = 0;
  };

  void Help() ABSL_LOCKS_EXCLUDED(mutex_);
  void RunNextPart(Job& job) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const size_t threads_;
  absl::Mutex mutex_;
  absl::CondVar job_added_;
  absl::CondVar job_finished_;
  std::deque<Job*> jobs_ ABSL_GUARDED_BY(mutex_);      // Those with parts yet to start.
  size_t wanted_helpers_ ABSL_GUARDED_BY(mutex_) = 0;  // By all jobs that have not ended.
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::jthread> helpers_ ABSL_GUARDED_BY(mutex_);  // Last, so it is joined first.
};

// One of `parts` nearly equal runs that together make up `whole`.
inline Run PartOf(Run whole, size_t part, size_t parts) {
  const uint64_t first = whole.count * part / parts;
  return {whole.first + first, whole.count * (part + 1) / parts - first};
}

}  // namespace binfleet::cpu

#endif  // BINFLEET_KERNELS_CPU_THREAD_POOL_H_
