// Plans products, quotients, envelopes and the other operations. core/plan.h is the way in.
#ifndef BINFLEET_CORE_OPERATION_PLAN_H_
#define BINFLEET_CORE_OPERATION_PLAN_H_

#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "core/plan.h"

namespace binfleet {

struct PlannedOperation {
  Shape result;
  std::shared_ptr<ComputedCells> cells;
};

// The operation's first stored term has sources[first].
absl::StatusOr<PlannedOperation> PlanOperation(const Operation& operation,
                                               std::span<const Shape* const> sources, size_t first);

}  // namespace binfleet

#endif  // BINFLEET_CORE_OPERATION_PLAN_H_
