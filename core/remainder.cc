#include "core/remainder.h"

#include <algorithm>
#include <cmath>

#include "core/reproducible.h"
#include "core/status.h"
#include "core/variance.h"

namespace binfleet {
namespace {

// A total and its part may have summed the same rows in different orders.
constexpr double kRemainderTolerance = 1e-9;

absl::Status NotAPart(const char* what, double number) {
  return Invalid("the total does not hold the part that is removed: a bin would have a ", what,
                 " of ", number, "; for independent histograms, subtract them, as in a - b");
}

void ClearVariance(Storage storage, Word* cell) {
  if (IsFixed(storage)) {
    FixedSums{FixedSums::Read(cell, true).sum, {}}.Write(cell, true);
  } else {
    cell[1] = 0;
  }
}

}  // namespace

std::optional<Plan> PlanGrossSum(const Plan& plan) {
  const auto removed = [](const PlannedTerm& term) { return term.factors.variance < 0; };
  if (std::ranges::none_of(plan.terms, removed)) return std::nullopt;
  Plan gross = plan;
  for (PlannedTerm& term : gross.terms) term.factors.variance = std::abs(term.factors.variance);
  return gross;
}

absl::Status ClampRemainder(const Spec& spec, std::span<Word> cells,
                            absl::FunctionRef<absl::StatusOr<std::vector<Word>>()> gross) {
  const bool has_squares = HasSquares(spec.storage);
  if (!has_squares && IsNotedWeighted(spec)) return absl::OkStatus();
  std::vector<Word> scales;
  for (size_t at = 0; at < cells.size(); at += CellWords(spec.storage)) {
    const double variance = Summarize(spec, &cells[at]).variance;
    if (!(variance < 0)) continue;
    if (!has_squares) return NotAPart("count", variance);
    if (scales.empty()) {
      BF_ASSIGN_OR_RETURN(scales, gross());
      RoundCells(CellFormat::Reduced(spec.storage), scales);
    }
    if (-variance > kRemainderTolerance * Summarize(spec, &scales[at]).variance) {
      return NotAPart("variance", variance);
    }
    ClearVariance(spec.storage, &cells[at]);
  }
  return absl::OkStatus();
}

}  // namespace binfleet
