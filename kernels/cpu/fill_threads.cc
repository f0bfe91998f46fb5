#include "kernels/cpu/fill_threads.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <utility>

#include "kernels/cpu/tuning.h"
#include "kernels/host.h"

namespace binfleet::cpu {
namespace {

thread_local size_t asked_threads = 0;  // 0 outside any FillThreads.

struct ProcessPool {
  const pid_t pid = getpid();
  ThreadPool pool{static_cast<size_t>(CountCores())};
};

// A pool is never destroyed: other threads may fill during exit, and a fork copies no helper to
// join.
ThreadPool& PoolOfProcess() {
  static std::atomic<ProcessPool*> latest = nullptr;
  ProcessPool* present = latest;
  if (present != nullptr && present->pid == getpid()) return present->pool;
  auto fresh = std::make_unique<ProcessPool>();
  if (latest.compare_exchange_strong(present, fresh.get())) present = fresh.release();
  return present->pool;
}

}  // namespace

FillThreads::FillThreads(size_t count)
    : outer_count_(std::exchange(asked_threads, count > 0 ? count : CountCores())) {}

FillThreads::~FillThreads() { asked_threads = outer_count_; }

FillThreads::Team FillThreads::TeamFor(size_t entries, ThreadPool& own) {
  if (asked_threads == 0) return {own, own.ThreadsFor(entries)};
  const size_t threads = ThreadsWorthUsing(entries, std::min(asked_threads, kMaxAskedThreads));
  return {threads > 1 ? PoolOfProcess() : own, threads};
}

}  // namespace binfleet::cpu
