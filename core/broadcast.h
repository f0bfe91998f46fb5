// Matches the axes and labels of the operands of a bin-by-bin operation.
#ifndef BINFLEET_CORE_BROADCAST_H_
#define BINFLEET_CORE_BROADCAST_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/planned_sum.h"
#include "core/selection.h"

namespace binfleet {

struct Broadcast {
  struct Operand {
    // Puts its axes and blocks in the result's order, so that a run of the result needs a run of
    // it.
    Projection renumbering;
    uint64_t count = 0;  // Of its cells after that.
    Projection lookup;   // From the result's cells to those.
  };

  Spec spec;  // The result's axes and metadata.
  std::vector<BlockLabels> blocks;
  std::vector<Operand> operands;
};

// binfleet.v1.Operation has the rules. `plans` are those of the one or two operands.
absl::StatusOr<Broadcast> PlanBroadcast(const Operation& operation, std::span<const Plan> plans);

}  // namespace binfleet

#endif  // BINFLEET_CORE_BROADCAST_H_
