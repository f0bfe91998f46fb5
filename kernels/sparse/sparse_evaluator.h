// Reads whose work follows the filled cells, where windows of the result would be nearly empty.
#ifndef BINFLEET_KERNELS_SPARSE_SPARSE_EVALUATOR_H_
#define BINFLEET_KERNELS_SPARSE_SPARSE_EVALUATOR_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/cancel_check.h"
#include "core/plan.h"
#include "kernels/sparse/sparse_cells.h"

namespace binfleet {

// The filled cells that one such read holds at once, over all its sources.
inline constexpr size_t kSparseReadCells = size_t{1} << 20;

// Whether the result, or one that is computed on the way to it, is large and mostly empty.
bool IsMostlyEmpty(const Plan& plan);
// A likelihood has a term wherever either side has a cell, so both sides count together.
bool IsMostlyEmpty(const LikelihoodPlan& plan);

// Works out sums on the host, piece by piece in the order of their cells.
class SparseEvaluator {
 public:
  // The parts of a sum's stored terms that lie in different places. They give Reduced cells, and
  // add up. The sum outlives them.
  using FindParts = std::function<std::vector<FetchCells>(const PlannedSum& sum)>;
  using Sink =
      absl::FunctionRef<absl::Status(std::span<const uint64_t> numbers, std::span<const Word>)>;

  SparseEvaluator(FindParts find_parts, CancelCheck check)
      : find_parts_(std::move(find_parts)), check_(std::move(check)) {}

  // Passes on the result as Plain cells. It returns false, and passes on nothing, if an operation
  // fills cells where its operands have none, as a quotient does.
  absl::StatusOr<bool> Read(const Plan& plan, Sink sink) const;

  // Unset in the same case.
  absl::StatusOr<std::optional<double>> SumNll(const LikelihoodPlan& plan) const;

 private:
  // Both give null in that case.
  absl::StatusOr<FetchCells> OpenSum(PlannedSum sum) const;
  absl::StatusOr<FetchCells> OpenComputed(const ComputedCells& computed) const;

  const FindParts find_parts_;
  const CancelCheck check_;
};

}  // namespace binfleet

#endif  // BINFLEET_KERNELS_SPARSE_SPARSE_EVALUATOR_H_
