#include "kernels/cpu/thread_pool.h"

#include <algorithm>

#include "kernels/cpu/tuning.h"

namespace binfleet::cpu {

ThreadPool::~ThreadPool() {
  const absl::MutexLock lock(&mutex_);
  stopping_ = true;
  job_added_.SignalAll();
}

size_t ThreadPool::ThreadsFor(size_t work) const {
  return std::clamp<size_t>(work / kMinWorkPerThread, 1, threads_);
}

void ThreadPool::ForEach(size_t parts, absl::FunctionRef<void(size_t)> run) {
  if (parts <= 1) {
    if (parts == 1) run(0);
    return;
  }
  Job job = {.run = run, .parts = parts};
  const absl::MutexLock lock(&mutex_);
  while (helpers_.size() + 1 < threads_) helpers_.emplace_back([this] { Help(); });
  jobs_.push_back(&job);
  for (size_t i = 1; i < parts; ++i) job_added_.Signal();
  while (job.started < parts) RunNextPart(job);
  while (job.finished < parts) job_finished_.Wait(&mutex_);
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
