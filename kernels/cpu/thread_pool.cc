#include "kernels/cpu/thread_pool.h"

#include <algorithm>

#include "kernels/cpu/tuning.h"

namespace binfleet::cpu {

size_t ThreadsWorthUsing(size_t work, size_t most) {
  return std::clamp<size_t>(work / kMinWorkPerThread, 1, most);
}

ThreadPool::~ThreadPool() {
  const absl::MutexLock lock(&mutex_);
  stopping_ = true;
  job_added_.SignalAll();
}

void ThreadPool::ForEach(size_t parts, absl::FunctionRef<void(size_t)> run) {
  if (parts <= 1) {
    if (parts == 1) run(0);
    return;
  }
  Job job = {.run = run, .parts = parts};
  {
    const absl::MutexLock lock(&mutex_);
    const size_t helpers = std::min(wanted_helpers_ + parts, threads_) - 1;
    while (helpers_.size() < helpers) helpers_.emplace_back([this] { Help(); });
    wanted_helpers_ += parts - 1;
    jobs_.push_back(&job);
  }
  // Under the lock, the helpers would queue for it, and each would wake only after the last.
  for (size_t i = 1; i < parts; ++i) job_added_.Signal();
  const absl::MutexLock lock(&mutex_);
  while (job.started < parts) RunNextPart(job);
  while (job.finished < parts) job_finished_.Wait(&mutex_);
  wanted_helpers_ -= parts - 1;
}

void ThreadPool::ForEachRange(size_t count, absl::FunctionRef<void(Run, size_t)> run) {
  const size_t threads = ThreadsFor(count);
  ForEach(threads, [&](size_t thread) { run(PartOf({0, count}, thread, threads), thread); });
}

void ThreadPool::Help() {
  const absl::MutexLock lock(&mutex_);
  while (!stopping_) {
    if (jobs_.empty()) {
      job_added_.Wait(&mutex_);
    } else {
      RunNextPart(*jobs_.front());
    }
  }
}

void ThreadPool::RunNextPart(Job& job) {
  const size_t part = job.started++;
  if (job.started == job.parts) std::erase(jobs_, &job);
  mutex_.Unlock();
  job.run(part);
  mutex_.Lock();
  if (++job.finished == job.parts) job_finished_.SignalAll();
}

}  // namespace binfleet::cpu
