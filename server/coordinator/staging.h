#ifndef BINFLEET_SERVER_COORDINATOR_STAGING_H_
#define BINFLEET_SERVER_COORDINATOR_STAGING_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <set>

#include "absl/status/statusor.h"
#include "kernels/backend.h"
#include "server/coordinator/catalog.h"

namespace binfleet {

// Keeps open tasks, checked and routed, until they commit or are abandoned. Thread-safe: each task
// does its work on the thread that runs it.
class Staging {
 public:
  // Gives the next message of a task, or false if there is none.
  using Source = std::function<bool(v1::FillRequest&)>;

  Staging(const Catalog& catalog, const Journal& journal, uint64_t byte_limit);

  // `request` is the first message. `wait` is polled while the journal has no room.
  absl::StatusOr<v1::FillResponse> RunTask(v1::FillRequest request, const Source& source,
                                           const KeepWaiting& wait);

  // Waits for the tasks that are open now to end.
  absl::Status AwaitOpenTasks(const KeepWaiting& wait) const;

  // Tells new tasks to try again later.
  void Close() { closed_ = true; }

  uint64_t bytes() const { return bytes_; }

 private:
  class Task;

  const Catalog& catalog_;
  const Journal& journal_;
  const uint64_t byte_limit_;
  const std::unique_ptr<Backend> binner_;
  std::atomic<uint64_t> bytes_ = 0;
  std::atomic<bool> closed_ = false;

  mutable absl::Mutex mutex_;
  uint64_t opened_ ABSL_GUARDED_BY(mutex_) = 0;
  std::set<uint64_t> open_ ABSL_GUARDED_BY(mutex_);  // Each has the count of those before it.
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_STAGING_H_
