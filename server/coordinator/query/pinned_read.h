#ifndef BINFLEET_SERVER_COORDINATOR_QUERY_PINNED_READ_H_
#define BINFLEET_SERVER_COORDINATOR_QUERY_PINNED_READ_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "core/plan.h"
#include "server/coordinator/books/book_state.h"
#include "server/coordinator/query/partial_sum_reducer.h"

namespace binfleet {

// What one read works with.
struct ReadContext {
  const WorkerTable& workers;
  PartialSumReducer& reducer;
  CancelCheck wait;
  absl::Duration patience;    // With a worker that is away.
  absl::Duration hold_limit;  // See ReadPin::CheckHarmless.
};

// A book that is held for one read. A worker that restarts meanwhile comes back to the same cut, so
// the read goes on.
class PinnedRead {
 public:
  // Takes a cut of the histograms that the terms name, and waits for their workers to reach it.
  static absl::StatusOr<std::unique_ptr<PinnedRead>> Open(BookState& book,
                                                          std::span<const Terms> sums,
                                                          const ReadContext& context);

  PinnedRead(BookState& book, Cut cut, const ReadContext& context);

  // Fails if the read must end, however its client gets on.
  absl::Status CheckHold() const { return cut_.hold->CheckHarmless(context_.hold_limit); }

  // Waits for the workers to reach the cut.
  absl::Status Await(const std::vector<WorkerId>& workers) const;

  const Cut& cut() const { return cut_; }
  const HistogramState& histogram(const Term& term) const;
  const Cut::Histogram& cut(const Term& term) const;
  std::vector<const Shape*> Shapes(const Terms& terms) const;

  worker_pb::CollectRequest NewRequest() const;

  // One piece of the read.
  struct Job {
    std::function<worker_pb::CollectRequest(WorkerId)> request;
    CellFormat format;
    std::vector<WorkerId> holders;
    size_t gpus_to_reduce = SIZE_MAX;  // With this many GPU holders, they all-reduce.
  };

  // As the PartialSumReducer's, and they fail if the book has not stayed whole. AllReduce returns
  // false unless all the holders can take part.
  absl::Status Sum(const Job& job, std::span<Word> sum) const;
  absl::StatusOr<bool> AllReduce(const Job& job, std::span<Word> sum) const;

  // Tiles as they are on one worker, one after another.
  absl::Status FetchTiles(const HistogramState& histogram, WorkerId holder,
                          std::span<const uint64_t> tiles, std::vector<Word>& words) const;

 private:
  using Attempt =
      absl::FunctionRef<absl::Status(const PartialSumReducer::Job&, const CancelCheck&)>;

  // Repeats the attempt while it is UNAVAILABLE, each time with the workers as they are then.
  absl::Status RetryWhileUnavailable(const Job& job, absl::Duration patience,
                                     Attempt attempt) const;
  absl::StatusOr<PartialSumReducer::Job> Prepare(const Job& job) const;
  CancelCheck WhilePresent(std::vector<WorkerPtr> workers) const;

  BookState& book_;
  const Cut cut_;
  const ReadContext& context_;
  const CancelCheck wait_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_QUERY_PINNED_READ_H_
