#ifndef BINFLEET_SERVER_COORDINATOR_QUERY_SMALL_RESULTS_H_
#define BINFLEET_SERVER_COORDINATOR_QUERY_SMALL_RESULTS_H_

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "server/coordinator/query/pinned_read.h"

namespace binfleet {

// Fetches the small results of one read many at a time, since a round trip to the workers takes far
// longer than summing a small histogram.
class SmallResults {
 public:
  // The most that it holds, with the workers' parts on their way.
  static uint64_t Bytes(std::span<const Plan> plans);

  // Each of `plans` belongs to the terms beside it. All must outlive this.
  SmallResults(const PinnedRead& read, std::span<const Terms> sums, std::span<Plan> plans);

  bool Has(size_t sum) const;

  // All its cells, Reduced. The sums must be taken in order.
  absl::StatusOr<std::vector<Word>> Take(size_t sum);

 private:
  // The sum, and those of its storage among the ones that soon follow.
  absl::Status FetchFrom(size_t first);

  const PinnedRead& read_;
  const std::span<const Terms> sums_;
  const std::span<Plan> plans_;
  const bool worthwhile_;
  std::map<size_t, std::vector<Word>> fetched_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_QUERY_SMALL_RESULTS_H_
