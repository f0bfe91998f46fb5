#ifndef BINFLEET_SERVER_COORDINATOR_READING_H_
#define BINFLEET_SERVER_COORDINATOR_READING_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "core/plan.h"
#include "server/coordinator/kept_book.h"
#include "server/coordinator/merger.h"

namespace binfleet {

// What one read works with.
struct ReadContext {
  const Roster& roster;
  Merger& merger;
  KeepWaiting wait;
  absl::Duration patience;    // With a worker that is away.
  absl::Duration hold_limit;  // See Journal::Hold::CheckHarmless.
};

// A book that is held for one read. A worker that restarts meanwhile comes back to the same cut, so
// the read goes on.
class Reading {
 public:
  // Takes a cut of the histograms that the terms name, and waits for their workers to reach it.
  static absl::StatusOr<std::unique_ptr<Reading>> Open(KeptBook& book, std::span<const Terms> sums,
                                                       const ReadContext& context);

  Reading(KeptBook& book, Cut cut, const ReadContext& context);

  // Fails if the read must end, however its client gets on.
  absl::Status CheckHold() const { return cut_.hold->CheckHarmless(context_.hold_limit); }

  // Waits for the workers to reach the cut.
  absl::Status Await(const std::vector<WorkerId>& workers) const;

  const Cut& cut() const { return cut_; }
  const KeptHistogram& histogram(const Term& term) const;
  const Cut::Histogram& cut(const Term& term) const;
  std::vector<const Shape*> Shapes(const Terms& terms) const;

  wire::CollectRequest NewRequest() const;

  // One piece of the read.
  struct Job {
    std::function<wire::CollectRequest(WorkerId)> request;
    CellFormat format;
    std::vector<WorkerId> holders;
    size_t gpus_to_reduce = SIZE_MAX;  // With this many GPU holders, they all-reduce.
  };

  // As the Merger's, and they fail if the book has not stayed whole. AllReduce returns false unless
  // all the holders can take part.
  absl::Status Sum(const Job& job, std::span<Word> sum) const;
  absl::StatusOr<bool> AllReduce(const Job& job, std::span<Word> sum) const;

  // Tiles as they are on one worker, one after another.
  absl::Status FetchTiles(const KeptHistogram& histogram, WorkerId holder,
                          std::span<const uint64_t> tiles, std::vector<Word>& words) const;

 private:
  using Attempt = absl::FunctionRef<absl::Status(const Merger::Job&, const KeepWaiting&)>;

  // Repeats the attempt while it is UNAVAILABLE, each time with the workers as they are then.
  absl::Status Persist(const Job& job, absl::Duration patience, Attempt attempt) const;
  absl::StatusOr<Merger::Job> Prepare(const Job& job) const;
  KeepWaiting WhilePresent(std::vector<MemberPtr> workers) const;

  KeptBook& book_;
  const Cut cut_;
  const ReadContext& context_;
  const KeepWaiting wait_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_READING_H_
