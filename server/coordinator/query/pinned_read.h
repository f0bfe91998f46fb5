#ifndef BINFLEET_SERVER_COORDINATOR_QUERY_PINNED_READ_H_
#define BINFLEET_SERVER_COORDINATOR_QUERY_PINNED_READ_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "core/plan.h"
#include "server/coordinator/books/cut.h"
#include "server/coordinator/query/partial_sum_reducer.h"
#include "server/coordinator/query/read_scheduler.h"
#include "server/coordinator/query/term_sources.h"

namespace binfleet {

// What one read works with.
struct ReadContext {
  PartialSumReducer& reducer;
  CancelCheck check;
  absl::Duration worker_timeout;  // For a worker that becomes unreachable during the read.
  absl::Duration pin_timeout;     // See PinnedRead::CheckPin.
};

// A book that is pinned for one read. A worker that restarts meanwhile comes back to the same cut,
// so the read goes on.
class PinnedRead {
 public:
  // Takes a cut of the histograms that the terms name, and waits for their workers to reach it.
  // The terms must outlive the read.
  static absl::StatusOr<std::unique_ptr<PinnedRead>> Open(BookState& book,
                                                          std::span<const Terms> sums,
                                                          const ReadContext& context,
                                                          ReadScheduler::Ticket& ticket,
                                                          LabelScope scope = LabelScope::kSelected);

  PinnedRead(BookState& book, Cut cut, const ReadContext& context);

  // Fails once the pin has held changes back while the log was full for the pin's timeout. No
  // checkpoint can pass a pin, so by then it is stopping the fills of every book.
  absl::Status CheckPin() const;

  // Reserves `bytes` beyond what the cut and its plans take. See ReadScheduler::Ticket.
  absl::Status ReserveMemory(ReadScheduler::Ticket& ticket, uint64_t bytes) const {
    return ticket.Reserve(sources_.reserved_bytes() + bytes);
  }

  // Waits for the workers to reach the cut, and up to `timeout` for one that is away.
  absl::Status Await(const std::vector<WorkerId>& workers, absl::Duration timeout) const;

  const Cut& cut() const { return cut_; }
  const HistogramState& histogram(const Term& term) const;
  const TermSource& source(const Term& term) const { return sources_.Of(term); }
  std::vector<const Shape*> Shapes(const Terms& terms) const;

  worker_pb::CollectRequest NewRequest() const;

  // One piece of the read.
  struct Job {
    std::function<worker_pb::CollectRequest(WorkerId)> request;
    CellFormat format;
    std::vector<WorkerId> holders;
    size_t gpus_to_reduce = SIZE_MAX;  // With this many GPU holders, they all-reduce.
  };

  // Like the methods of PartialSumReducer, but they fail if the book is damaged or closed
  // meanwhile. AllReduce returns false unless all the holders can take part.
  absl::Status Sum(const Job& job, std::span<Word> sum) const;
  absl::StatusOr<bool> AllReduce(const Job& job, std::span<Word> sum) const;

  // Tiles as they are on one worker, one after another.
  absl::Status FetchTiles(const HistogramState& histogram, WorkerId holder,
                          std::span<const uint64_t> tiles, std::vector<Word>& words) const;

 private:
  using Attempt =
      absl::FunctionRef<absl::Status(const PartialSumReducer::Job&, const CancelCheck&)>;

  // Repeats the attempt while it is UNAVAILABLE, each time with the workers as they are then.
  absl::Status RetryWhileUnavailable(const Job& job, absl::Duration timeout, Attempt attempt) const;
  absl::StatusOr<PartialSumReducer::Job> Prepare(const Job& job) const;
  CancelCheck WhilePresent(std::vector<WorkerPtr> workers) const;

  BookState& book_;
  const Cut cut_;
  const ReadContext& context_;
  const CancelCheck check_;
  const MonotonicTime pinned_at_ = MonotonicNow();
  TermSources sources_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_QUERY_PINNED_READ_H_
