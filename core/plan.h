// Turns selections into the axes of their result, and the projections that fill it.
//
// A bin that is not there is OUT_OF_RANGE, a label that is not there NOT_FOUND, and anything else
// that is wrong INVALID_ARGUMENT.
#ifndef BINFLEET_CORE_PLAN_H_
#define BINFLEET_CORE_PLAN_H_

#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/layout.h"
#include "core/likelihood.h"
#include "core/planned_sum.h"
#include "core/selection.h"

namespace binfleet {

// sources[i] is the histogram of StoredTerms(terms)[i].
absl::StatusOr<Plan> PlanSum(std::span<const Term> terms, std::span<const Shape* const> sources);

// Both sums number their cells alike, though their storages may differ.
struct LikelihoodPlan {
  Plan observed;
  Plan expected;
  std::vector<CountedBins> counted;  // Empty if all bins count.
};

// `sources` has the histograms of the observed sum, then those of the expected one.
absl::StatusOr<LikelihoodPlan> PlanLikelihood(std::span<const Term> observed,
                                              std::span<const Term> expected,
                                              std::span<const Shape* const> sources, bool flow);

// The spec with its axes in the order that ResultOrder gives.
Spec InOrder(Spec spec, std::span<const size_t> order);

// The axes that a read of the terms gives. `specs` are those of their StoredTerms.
absl::StatusOr<Spec> ResultSpec(const Terms& terms, const std::vector<Spec>& specs);

}  // namespace binfleet

#endif  // BINFLEET_CORE_PLAN_H_
