// Checks what is left of a total once a part has been removed from it. See Term::remove.
#ifndef BINFLEET_CORE_REMAINDER_H_
#define BINFLEET_CORE_REMAINDER_H_

#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/plan.h"

namespace binfleet {

// The same sum with every variance added, which bounds its rounding. None if no term is removed.
std::optional<Plan> PlanGrossSum(const Plan& plan);

// Fails if a variance, or a count that serves as one, is negative by more than rounding, and
// otherwise sets it to zero. `cells` are Plain. `gross` returns the same cells of the gross sum,
// Reduced, and is called only if a variance is negative.
absl::Status ClampRemainder(const Spec& spec, std::span<Word> cells,
                            absl::FunctionRef<absl::StatusOr<std::vector<Word>>()> gross);

}  // namespace binfleet

#endif  // BINFLEET_CORE_REMAINDER_H_
