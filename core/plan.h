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

// The cells of a histogram at one moment, as far as labels go.
struct Shape {
  uint64_t cells() const { return blocks.size() * layout->cells_per_block(); }

  std::shared_ptr<const Layout> layout;  // Its growing axes list their present labels.
  std::vector<BlockLabels> blocks;       // One with no labels if no axis grows.
  bool weighted = false;                 // Some fill had weights.
  uint64_t magnitude = 0;                // See MagnitudeOfWeights.
  uint64_t stored_cells = 0;             // In its allocated tiles.
  bool has_partial_cells = false;        // Several devices may each hold a part of one cell.
};

// The result keeps its axes in the source's order, which is what makes Projection::Bounds tight.
struct Plan : PlannedSum {
  Shape result;
};

// The terms that name a histogram, in order, with those of each operation in its place.
std::vector<const Term*> StoredTerms(std::span<const Term> terms);

// sources[i] is the histogram of StoredTerms(terms)[i].
absl::StatusOr<Plan> PlanSum(std::span<const Term> terms, std::span<const Shape* const> sources);

// For core/operation_plan.cc: a sum whose first stored term has sources[first]. Its NaN bins are
// folded, and it has no reproducible cells.
absl::StatusOr<Plan> PlanOperand(std::span<const Term> terms, std::span<const Shape* const> sources,
                                 size_t first);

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

// The order, for DenseOrder, that puts the axes of a selection's result as its `project` has them.
std::vector<size_t> ResultOrder(const Selection& selection);
std::vector<size_t> ResultOrder(const Terms& terms);

// The spec with its axes in such an order.
Spec InOrder(Spec spec, std::span<const size_t> order);

// The axes that a read of the terms gives. `specs` are those of their StoredTerms.
absl::StatusOr<Spec> ResultSpec(const Terms& terms, const std::vector<Spec>& specs);

}  // namespace binfleet

#endif  // BINFLEET_CORE_PLAN_H_
