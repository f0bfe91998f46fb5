#ifndef BINFLEET_SERVER_COORDINATOR_DELIVERY_CHANGE_SENDER_H_
#define BINFLEET_SERVER_COORDINATOR_DELIVERY_CHANGE_SENDER_H_

#include <atomic>
#include <map>
#include <thread>

#include "server/coordinator/books/book_catalog.h"
#include "server/coordinator/log/replay.h"

namespace binfleet {

// The thread that carries the journal to one worker, for one membership: first what the worker
// lacks from the archive, and then changes as they are committed.
class ChangeSender {
 public:
  // `gaps` reach to the end of the archive. What of them is in memory is sent from there.
  ChangeSender(WorkerPtr member, std::map<BookNumber, Gap> gaps, Journal& journal,
               const BookCatalog& catalog);
  ~ChangeSender();

  // For how long its calls have been failing.
  absl::Duration Outage() const;

  // It could not read the archive. The worker must register again, to say how far it has come.
  bool failed() const { return failed_; }

 private:
  absl::Status Run(std::map<BookNumber, Gap> gaps);
  absl::Status CatchUp(std::map<BookNumber, Gap> gaps);
  // Repeats the call until the worker answers, or the feeder stops.
  absl::Status Deliver(worker_pb::ApplyRequest request);

  const WorkerPtr member_;
  Journal& journal_;
  const BookCatalog& catalog_;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> failed_ = false;
  std::atomic<int64_t> failing_since_ = 0;  // Unix microseconds, or 0.
  std::thread thread_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_DELIVERY_CHANGE_SENDER_H_
