#ifndef BINFLEET_SERVER_COORDINATOR_QUERY_WINDOW_QUERY_H_
#define BINFLEET_SERVER_COORDINATOR_QUERY_WINDOW_QUERY_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/windows.h"
#include "kernels/evaluator.h"
#include "server/coordinator/query/pinned_read.h"

namespace binfleet {

// What the coordinator holds for one plan in a WindowQuery of the sums: its largest window, and its
// requests.
uint64_t WindowQueryBytes(const PinnedRead& read, std::span<const Terms> sums, const Plan& plan);
uint64_t WindowQueryBytes(const PinnedRead& read, std::span<const Terms> sums,
                          const LikelihoodPlan& plan);

// Has the workers work out planned sums over the same cells, window by window.
class WindowQuery {
 public:
  // Each of `plans` belongs to the terms beside it. All must outlive this.
  WindowQuery(const PinnedRead& read, std::span<const Terms> sums, std::span<Plan* const> plans);

  absl::StatusOr<std::vector<Window>> Windows(uint64_t step) const;

  // Then only Fetch serves, since a window is not simply the sum of the workers' parts.
  bool has_computed_terms() const { return evaluator_ != nullptr; }

  // These two are for use within PinnedRead::Retry.
  // What a worker has to add to a window of one of the sums.
  worker_pb::Window Describe(size_t sum, const Window& window, WorkerId worker) const;

  // Its workers are those that reach the window. The request is left to the caller.
  PinnedRead::Job NewJob(const Window& window) const;

  // A window of one of the sums, as Reduced cells.
  absl::StatusOr<std::vector<Word>> Fetch(size_t sum, const Window& window) const;

 private:
  // One term in one shard.
  struct Source {
    size_t sum;
    const PlannedTerm* term;
    const Cut::Holder* holder;
  };

  const ShardTable::Home& HomeOf(const Source& source) const {
    return read_.HomeOf(*stored_[source.term->stored], *source.holder);
  }
  absl::Status FetchOnce(size_t sum, const Window& window, std::vector<Word>& words) const;

  const PinnedRead& read_;
  std::vector<const Plan*> plans_;
  std::vector<const TermSource*> stored_;  // By PlannedTerm::stored.
  std::vector<Source> sources_;
  std::vector<RangeSource> ranges_;  // Of each source.
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Evaluator> evaluator_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_QUERY_WINDOW_QUERY_H_
