#ifndef BINFLEET_KERNELS_CPU_FILL_THREADS_H_
#define BINFLEET_KERNELS_CPU_FILL_THREADS_H_

#include <cstddef>

#include "kernels/cpu/thread_pool.h"

namespace binfleet::cpu {

// While it lives, the calling thread's fills use up to this many threads in place of their
// backend's. Those threads belong to the process and stay for later fills; a forked child starts
// its own.
class FillThreads {
 public:
  struct Team {
    ThreadPool& pool;
    size_t threads;
  };

  // `count` includes the caller. 0 means one for each core that it may run on.
  explicit FillThreads(size_t count);
  ~FillThreads();

  FillThreads(const FillThreads&) = delete;
  FillThreads& operator=(const FillThreads&) = delete;

  // Who adds this many entries for the calling thread, on a backend with the pool `own`.
  static Team TeamFor(size_t entries, ThreadPool& own);

 private:
  const size_t outer_count_;
};

}  // namespace binfleet::cpu

#endif  // BINFLEET_KERNELS_CPU_FILL_THREADS_H_
