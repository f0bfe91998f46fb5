// Plans products, quotients, envelopes and the other operations. core/plan.h is the way in.
#ifndef BINFLEET_CORE_OPERATION_PLAN_H_
#define BINFLEET_CORE_OPERATION_PLAN_H_

#include <memory>
#include <span>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/planned_sum.h"
#include "core/selection.h"

namespace binfleet {

struct PlannedOperation {
  Shape result;
  std::shared_ptr<ComputedCells> cells;
};

// Plans a sum whose first stored term has sources[first], with its NaN bins folded.
using OperandPlanner = absl::FunctionRef<absl::StatusOr<Plan>(
    std::span<const Term> terms, std::span<const Shape* const> sources, size_t first)>;

// The operation's first stored term has sources[first].
absl::StatusOr<PlannedOperation> PlanOperation(const Operation& operation,
                                               std::span<const Shape* const> sources, size_t first,
                                               OperandPlanner plan_operand);

}  // namespace binfleet

#endif  // BINFLEET_CORE_OPERATION_PLAN_H_
