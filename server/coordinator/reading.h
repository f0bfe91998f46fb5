#ifndef BINFLEET_SERVER_COORDINATOR_READING_H_
#define BINFLEET_SERVER_COORDINATOR_READING_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/plan.h"
#include "core/windows.h"
#include "server/coordinator/kept_book.h"
#include "server/coordinator/merger.h"

namespace binfleet {

// A book that is held for one read.
class Reading {
 public:
  // Takes a cut of the histograms that the terms name, and waits for their workers to reach it.
  static absl::StatusOr<std::unique_ptr<Reading>> Open(KeptBook& book, std::span<const Terms> sums,
                                                       Merger& merger, KeepWaiting wait);

  const Cut& cut() const { return cut_; }
  const KeptHistogram& histogram(const Term& term) const;
  const Cut::Histogram& cut(const Term& term) const;
  std::vector<const Shape*> Shapes(const Terms& terms) const;

  wire::CollectRequest NewRequest() const;

  // As the Merger's, and they fail if the book has not stayed whole.
  absl::Status Sum(const Merger::Job& job, std::span<Word> sum) const;
  absl::StatusOr<bool> AllReduce(const Merger::Job& job, std::span<Word> sum) const;

 private:
  Reading(KeptBook& book, Cut cut, Merger& merger, KeepWaiting wait);

  KeptBook& book_;
  const Cut cut_;
  Merger& merger_;
  const KeepWaiting wait_;
};

// Has the workers work out planned sums over the same cells, window by window.
class Summation {
 public:
  // Each of `plans` belongs to the terms beside it. All must outlive this.
  Summation(const Reading& reading, std::span<const Terms> sums, std::span<Plan* const> plans);

  absl::StatusOr<std::vector<Window>> Windows(uint64_t step) const;

  // What a worker has to add to a window of one of the sums.
  wire::Window Describe(size_t sum, const Window& window, WorkerId worker) const;

  // Its workers are those that reach the window. The request is left to the caller.
  Merger::Job NewJob(const Window& window) const;

  // A window of one of the sums, as Reduced cells.
  absl::StatusOr<std::vector<Word>> Fetch(size_t sum, const Window& window) const;

 private:
  // One term on one worker.
  struct Source {
    size_t sum;
    size_t term;  // In terms_.
    MemberPtr worker;
  };

  const Reading& reading_;
  std::vector<const Shape*> results_;
  std::vector<wire::Term> terms_;
  std::vector<Source> sources_;
  std::vector<TileSource> tiles_;  // Of each source.
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_READING_H_
