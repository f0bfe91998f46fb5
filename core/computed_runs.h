// Which computed cells a read needs, and which device can compute them by itself.
#ifndef BINFLEET_CORE_COMPUTED_RUNS_H_
#define BINFLEET_CORE_COMPUTED_RUNS_H_

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/planned_sum.h"

namespace binfleet {

// Runs of computed cells start on a tile of this size, so that they are projected as stored ones
// are.
inline constexpr int kComputedTileShift = 12;
// With its operands, a run of Weight cells takes about 100 MiB.
inline constexpr uint64_t kMaxComputedRun = uint64_t{1} << 19;

// The one device that holds some cells, by a number of the caller's, or one of these.
using HolderId = uint64_t;
inline constexpr HolderId kNoHolder = 0;
inline constexpr HolderId kSeveralHolders = UINT64_MAX;

inline HolderId JoinHolders(HolderId a, HolderId b) {
  if (a == kNoHolder || b == kNoHolder) return a == kNoHolder ? b : a;
  return a == b ? a : kSeveralHolders;
}

// Who has cells of a stored term that may reach a window of its sum.
using HolderFinder = absl::FunctionRef<HolderId(const PlannedTerm& stored, Run window)>;

struct ComputedRun {
  Run cells;
  HolderId holder = kSeveralHolders;
};

// The runs of the term's computed cells that may add to a window of its sum, ascending. Refuses
// more than kMaxProjectedCells beyond the stored cells.
absl::StatusOr<std::vector<ComputedRun>> FindComputedRuns(const PlannedTerm& term, Run window,
                                                          HolderFinder find);

}  // namespace binfleet

#endif  // BINFLEET_CORE_COMPUTED_RUNS_H_
