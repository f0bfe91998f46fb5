#include "server/runtime/executor.h"

#include <utility>

namespace binfleet {

Executor::~Executor() {
  std::vector<std::thread> threads;
  {
    const absl::MutexLock lock(&mutex_);
    stopping_ = true;
    threads.swap(threads_);
    for (absl::CondVar* sleeper : std::exchange(sleepers_, {})) sleeper->Signal();
  }
  for (std::thread& thread : threads) thread.join();
}

void Executor::Post(Work work) {
  const absl::MutexLock lock(&mutex_);
  ready_.push_back(std::move(work));
  WakeThread();
}

void Executor::PostAfter(absl::Duration delay, Work work) {
  const absl::MutexLock lock(&mutex_);
  delayed_.emplace(MonotonicNow() + delay, std::move(work));
  WakeThread();
}

void Executor::WakeThread() {
  if (!sleepers_.empty()) {
    sleepers_.back()->Signal();
    sleepers_.pop_back();
  }
  const size_t wanted = ready_.size() + (delayed_.empty() ? 0 : 1);
  if (idle_ >= wanted || threads_.size() >= max_threads_ || stopping_) return;
  threads_.emplace_back([this] {
    while (const Work work = Next()) work();
  });
}

Executor::Work Executor::Next() {
  const absl::MutexLock lock(&mutex_);
  while (true) {
    const absl::Duration until_due =
        delayed_.empty() ? absl::InfiniteDuration() : delayed_.begin()->first - MonotonicNow();
    if (until_due <= absl::ZeroDuration()) {
      ready_.push_back(std::move(delayed_.extract(delayed_.begin()).mapped()));
    }
    if (!ready_.empty()) {
      Work work = std::move(ready_.front());
      ready_.pop_front();
      // This thread may have been the one that watched the timers.
      if (!delayed_.empty()) WakeThread();
      return work;
    }
    if (stopping_) return nullptr;
    ++idle_;
    absl::CondVar woken;
    sleepers_.push_back(&woken);
    woken.WaitWithTimeout(&mutex_, until_due);
    std::erase(sleepers_, &woken);
    --idle_;
  }
}

}  // namespace binfleet
