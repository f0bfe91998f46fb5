// Tells ThreadSanitizer about absl::Mutex, which it cannot see in a library that was built without
// it. cmake/sanitizers.cmake has the linker divert our calls of each name in a WRAP. A function
// that is missing here causes false reports, and hides none.
#include <sanitizer/tsan_interface.h>

#include "absl/synchronization/mutex.h"

namespace binfleet {
namespace {

using absl::Condition;
using absl::CondVar;
using absl::Mutex;

constexpr unsigned kWriter = 0;
constexpr unsigned kReader = __tsan_mutex_read_lock;

// Each of these tells what has happened to the mutex by the end of its scope.
class Locks {
 public:
  Locks(Mutex* mutex, unsigned mode) : mutex_(mutex), mode_(mode) {
    __tsan_mutex_pre_lock(mutex_, mode_);
  }
  ~Locks() { __tsan_mutex_post_lock(mutex_, mode_, 0); }

 private:
  Mutex* const mutex_;
  const unsigned mode_;
};

class Unlocks {
 public:
  Unlocks(Mutex* mutex, unsigned mode) : mutex_(mutex), mode_(mode) {
    __tsan_mutex_pre_unlock(mutex_, mode_);
  }
  ~Unlocks() { __tsan_mutex_post_unlock(mutex_, mode_); }

 private:
  Mutex* const mutex_;
  const unsigned mode_;
};

// A wait gives the mutex up and takes it again. Nothing here waits under a reader's lock.
Locks Waits(Mutex* mutex) {
  { const Unlocks first(mutex, kWriter); }
  return {mutex, kWriter};
}

struct Destroys {
  ~Destroys() { __tsan_mutex_destroy(mutex, __tsan_mutex_not_static); }
  Mutex* mutex;
};

}  // namespace

// The names are as the linker has them, in the Abseil of Debian 12 and Ubuntu 24.04.
#define WRAP(name, Result, parameters, arguments, effect) \
  extern "C" Result __real_##name parameters;             \
  extern "C" Result __wrap_##name parameters {            \
    const auto scope = effect;                            \
    return __real_##name arguments;                       \
  }

// clang-format off
WRAP(_ZN4absl7debian35MutexD1Ev, void, (Mutex* m), (m), Destroys{m})
WRAP(_ZN4absl7debian35Mutex4LockEv, void, (Mutex* m), (m), Locks(m, kWriter))
WRAP(_ZN4absl7debian35Mutex6UnlockEv, void, (Mutex* m), (m), Unlocks(m, kWriter))
WRAP(_ZN4absl7debian35Mutex10ReaderLockEv, void, (Mutex* m), (m), Locks(m, kReader))
WRAP(_ZN4absl7debian35Mutex12ReaderUnlockEv, void, (Mutex* m), (m), Unlocks(m, kReader))
WRAP(_ZN4absl7debian319ReleasableMutexLock7ReleaseEv,  // Its one member is the mutex.
     void, (Mutex** lock), (lock), Unlocks(*lock, kWriter))
WRAP(_ZN4absl7debian35Mutex8LockWhenERKNS0_9ConditionE,
     void, (Mutex* m, const Condition& c), (m, c), Locks(m, kWriter))
WRAP(_ZN4absl7debian35Mutex19LockWhenWithTimeoutERKNS0_9ConditionENS0_8DurationE,
     bool, (Mutex* m, const Condition& c, absl::Duration d), (m, c, d), Locks(m, kWriter))
WRAP(_ZN4absl7debian35Mutex5AwaitERKNS0_9ConditionE,
     void, (Mutex* m, const Condition& c), (m, c), Waits(m))
WRAP(_ZN4absl7debian35Mutex16AwaitWithTimeoutERKNS0_9ConditionENS0_8DurationE,
     bool, (Mutex* m, const Condition& c, absl::Duration d), (m, c, d), Waits(m))
WRAP(_ZN4absl7debian35Mutex17AwaitWithDeadlineERKNS0_9ConditionENS0_4TimeE,
     bool, (Mutex* m, const Condition& c, absl::Time t), (m, c, t), Waits(m))
WRAP(_ZN4absl7debian37CondVar4WaitEPNS0_5MutexE,
     void, (CondVar* v, Mutex* m), (v, m), Waits(m))
WRAP(_ZN4absl7debian37CondVar15WaitWithTimeoutEPNS0_5MutexENS0_8DurationE,
     bool, (CondVar* v, Mutex* m, absl::Duration d), (v, m, d), Waits(m))
WRAP(_ZN4absl7debian37CondVar16WaitWithDeadlineEPNS0_5MutexENS0_4TimeE,
     bool, (CondVar* v, Mutex* m, absl::Time t), (v, m, t), Waits(m))
// clang-format on

}  // namespace binfleet
