#ifndef BINFLEET_SERVER_COORDINATOR_QUERY_WINDOW_QUERY_H_
#define BINFLEET_SERVER_COORDINATOR_QUERY_WINDOW_QUERY_H_

#include <cstdint>
#include <span>
#include <vector>

#include "core/windows.h"
#include "server/coordinator/query/pinned_read.h"

namespace binfleet {

// What the coordinator holds for a WindowQuery of one sum: its largest window, and its requests.
uint64_t WindowQueryBytes(const PinnedRead& read, const Terms& terms, const Plan& plan);

// Has the workers work out planned sums over the same cells, window by window.
class WindowQuery {
 public:
  // Each of `plans` belongs to the terms beside it. All must outlive this.
  WindowQuery(const PinnedRead& read, std::span<const Terms> sums, std::span<Plan* const> plans);

  absl::StatusOr<std::vector<Window>> Windows(uint64_t step) const;

  // What a worker has to add to a window of one of the sums.
  worker_pb::Window Describe(size_t sum, const Window& window, WorkerId worker) const;

  // Its workers are those that reach the window. The request is left to the caller.
  PinnedRead::Job NewJob(const Window& window) const;

  // A window of one of the sums, as Reduced cells.
  absl::StatusOr<std::vector<Word>> Fetch(size_t sum, const Window& window) const;

 private:
  // One term on one worker.
  struct Source {
    size_t sum;
    const PlannedTerm* term;
    uint32_t histogram;
    WorkerId worker;
  };

  const PinnedRead& read_;
  std::vector<const Shape*> results_;
  std::vector<Source> sources_;
  std::vector<TileSource> tiles_;  // Of each source.
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_QUERY_WINDOW_QUERY_H_
