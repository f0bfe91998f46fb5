#ifndef BINFLEET_SERVER_COORDINATOR_SERVICE_OPEN_TASKS_H_
#define BINFLEET_SERVER_COORDINATOR_SERVICE_OPEN_TASKS_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <set>

#include "absl/status/statusor.h"
#include "kernels/backend.h"
#include "server/coordinator/books/book_catalog.h"
#include "server/coordinator/service/activity.h"

namespace binfleet {

// Keeps open tasks, checked and routed, until they commit or are abandoned. Thread-safe: each task
// does its work on the thread that runs it.
class Staging {
 public:
  Staging(const BookCatalog& catalog, const Journal& journal, uint64_t byte_limit);

  // The call that a task comes by.
  struct Client {
    std::function<bool(v1::FillRequest&)> receive;  // False if there are no more messages.
    CancelCheck wait;                               // CANCELLED once the client has left.
    CancelCheck wait_for_room;                      // Polled only while the journal has none.
  };

  // `request` is the first message.
  absl::StatusOr<v1::FillResponse> RunTask(v1::FillRequest request, const Client& client);

  // Waits for the tasks that are open now to end.
  absl::Status AwaitOpenTasks(const CancelCheck& wait) const;

  // Tells new tasks to try again later.
  void Close() { closed_ = true; }

  uint64_t bytes() const { return bytes_; }
  const FillActivity& activity() const { return activity_; }

 private:
  class Task;

  absl::StatusOr<KeyStatus> Stage(v1::FillRequest request, const Client& client);

  const BookCatalog& catalog_;
  const Journal& journal_;
  const uint64_t byte_limit_;
  const std::unique_ptr<Backend> binner_;
  std::atomic<uint64_t> bytes_ = 0;
  std::atomic<bool> closed_ = false;
  FillActivity activity_;

  mutable absl::Mutex mutex_;
  uint64_t opened_ ABSL_GUARDED_BY(mutex_) = 0;
  std::set<uint64_t> open_ ABSL_GUARDED_BY(mutex_);  // Each has the count of those before it.
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_SERVICE_OPEN_TASKS_H_
