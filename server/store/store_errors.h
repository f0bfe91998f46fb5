#ifndef BINFLEET_SERVER_STORE_STORE_ERRORS_H_
#define BINFLEET_SERVER_STORE_STORE_ERRORS_H_

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "core/clock.h"

namespace binfleet {

// The requests of one process to the store that have failed, for its operators. Thread-safe.
class StoreErrors {
 public:
  void Record(const absl::Status& error) {
    const absl::MutexLock lock(&mutex_);
    ++count_;
    latest_ = std::string(error.message());
    forget_at_ = MonotonicNow() + absl::Minutes(1);
  }

  uint64_t count() const {
    const absl::MutexLock lock(&mutex_);
    return count_;
  }

  // Empty once a minute has passed.
  std::string latest() const {
    const absl::MutexLock lock(&mutex_);
    return MonotonicNow() < forget_at_ ? latest_ : "";
  }

 private:
  mutable absl::Mutex mutex_;
  uint64_t count_ ABSL_GUARDED_BY(mutex_) = 0;
  std::string latest_ ABSL_GUARDED_BY(mutex_);
  MonotonicTime forget_at_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_STORE_STORE_ERRORS_H_
