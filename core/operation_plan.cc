#include "core/operation_plan.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "core/broadcast.h"
#include "core/status.h"
#include "core/variance.h"

namespace binfleet {
namespace {

using Function = CellFunction::Kind;

size_t OperandCount(Operation::Kind kind) {
  return kind == Operation::Kind::kReciprocal || kind >= Operation::Kind::kMin ? 1 : 2;
}

VarianceSource VarianceOf(Operation::Kind kind, const Plan& plan, const Terms& terms,
                          const Spec& result) {
  // What is left after a removal is checked only where it is read, so its variances go no further.
  if (kind != Operation::Kind::kMismatch && std::ranges::any_of(terms, &Term::remove)) {
    return VarianceSource::kUnknown;
  }
  // Bins that share a broadcast cell are correlated, so any later sum of variances would be wrong.
  if (plan.result.layout->axes().size() < result.axes.size()) return VarianceSource::kUnknown;
  if (HasSquares(plan.storage)) return VarianceSource::kCell;
  return IsNotedWeighted(plan.result.layout->spec()) ? VarianceSource::kUnknown
                                                     : VarianceSource::kValue;
}

absl::StatusOr<Shape> ShapeOfResult(Spec spec, std::vector<BlockLabels> blocks,
                                    const ComputedCells& cells) {
  spec.storage = cells.storage;
  spec.reproducible = false;
  spec.metadata.erase(kVarianceKnown);
  BF_ASSIGN_OR_RETURN(auto layout, Layout::Create(std::move(spec)));
  return Shape{.layout = std::move(layout),
               .blocks = std::move(blocks),
               .weighted = true,
               .stored_cells = cells.stored_cells};
}

// Applies the function to each cell of a sum that has this shape.
std::shared_ptr<ComputedCells> MapCells(CellFunction function, PlannedSum sum, const Shape& shape) {
  const uint64_t count = shape.cells();
  const Projection identity = {{{std::max<uint64_t>(count, 1), 1}}, {0}};
  return std::make_shared<ComputedCells>(
      ComputedCells{.function = function,
                    .count = count,
                    .operands = {{std::move(sum), count, identity}},
                    .stored_cells = shape.stored_cells});
}

// Envelopes and roots of sums of squares.
absl::StatusOr<PlannedOperation> PlanAlongAxis(const Operation& operation, Plan operand,
                                               OperandPlanner plan_operand) {
  const Layout& layout = *operand.result.layout;
  BF_RETURN_IF_ERROR(layout.CheckAxes({&operation.axis, 1}));
  const Axis& axis = layout.axes()[operation.axis];
  const Sum inner = axis.growth && axis.is_category()
                        ? Sum()
                        : Sum{Locator::Index(0), Locator{Locator::Kind::kOverflow}};
  const Terms along = {{{.indices = {{operation.axis, inner}}}}};
  BF_ASSIGN_OR_RETURN(Plan reduced,
                      plan_operand(along, std::array{&std::as_const(operand.result)}, 0));

  PlannedTerm& term = reduced.terms[0];
  if (operand.terms.size() == 1 && !operand.result.has_partial_cells &&
      operand.terms[0].projection.IsOneToOne()) {
    // Each of the operand's cells is one of its source's, so they are reduced where they lie.
    const Projection projection = operand.terms[0].projection.Then(term.projection);
    term = std::move(operand.terms[0]);
    term.projection = projection;
  } else {
    term.computed = MapCells({Function::kCopy}, operand, operand.result);
  }
  reduced.storage = Storage::kDouble;
  reduced.reduction = Reduction::kMaximum;
  CellFunction function = {Function::kMaximum, static_cast<uint64_t>(axis.size())};
  if (operation.kind == Operation::Kind::kMin) {
    term.factors.value *= -1;
    function.kind = Function::kNegatedMaximum;
  } else if (operation.kind == Operation::Kind::kRss) {
    reduced.reduction = Reduction::kSumOfSquares;
    function.kind = Function::kSquareRoot;
  }
  PlannedOperation planned = {.cells = MapCells(function, reduced, reduced.result)};
  BF_ASSIGN_OR_RETURN(planned.result,
                      ShapeOfResult(reduced.result.layout->spec(), std::move(reduced.result.blocks),
                                    *planned.cells));
  return planned;
}

Storage StorageOfResult(Operation::Kind kind, std::span<const ComputedCells::Operand> operands) {
  if (kind == Operation::Kind::kMismatch) return Storage::kDouble;
  if (kind == Operation::Kind::kScale) operands = operands.first(1);
  const auto count = [&](VarianceSource source) {
    return std::ranges::count(operands, source, &ComputedCells::Operand::variance);
  };
  return count(VarianceSource::kCell) > 0 && count(VarianceSource::kUnknown) == 0
             ? Storage::kWeight
             : Storage::kDouble;
}

absl::StatusOr<PlannedOperation> PlanBinByBin(const Operation& operation,
                                              std::vector<Plan> operands) {
  constexpr std::array kFunctions = {Function::kProduct, Function::kQuotient, Function::kReciprocal,
                                     Function::kScale, Function::kMismatch};
  auto cells = std::make_shared<ComputedCells>();
  cells->function = {.kind = kFunctions[static_cast<size_t>(operation.kind) - 1],
                     .relative_tolerance = operation.relative_tolerance,
                     .absolute_tolerance = operation.absolute_tolerance};
  cells->keeps_zeros = operation.kind != Operation::Kind::kQuotient &&
                       operation.kind != Operation::Kind::kReciprocal;
  BF_ASSIGN_OR_RETURN(Broadcast broadcast, PlanBroadcast(operation, operands));
  for (size_t i = 0; i < operands.size(); ++i) {
    Plan& operand = operands[i];
    Broadcast::Operand& placed = broadcast.operands[i];
    for (PlannedTerm& term : operand.terms)
      term.projection = term.projection.Then(placed.renumbering);
    const VarianceSource variance =
        VarianceOf(operation.kind, operand, operation.operands[i], broadcast.spec);
    cells->stored_cells += operand.result.stored_cells;
    cells->operands.push_back({{std::move(operand.terms), operand.storage},
                               placed.count,
                               std::move(placed.lookup),
                               variance});
  }
  cells->storage = StorageOfResult(operation.kind, cells->operands);
  // Counts are their own variances, and a value that is not whole would have none to compare.
  if (std::ranges::count(cells->operands, VarianceSource::kValue,
                         &ComputedCells::Operand::variance) == 2) {
    cells->operands[0].variance = VarianceSource::kUnknown;
  }
  BF_ASSIGN_OR_RETURN(
      Shape result, ShapeOfResult(std::move(broadcast.spec), std::move(broadcast.blocks), *cells));
  cells->count = result.cells();
  return PlannedOperation{std::move(result), std::move(cells)};
}

}  // namespace

absl::StatusOr<PlannedOperation> PlanOperation(const Operation& operation,
                                               std::span<const Shape* const> sources, size_t first,
                                               OperandPlanner plan_operand) {
  if (operation.kind < Operation::Kind::kProduct || operation.kind > Operation::Kind::kRss) {
    return Invalid("an operation is of no known kind");
  }
  if (operation.operands.size() != OperandCount(operation.kind)) {
    return Invalid("the operation takes ", OperandCount(operation.kind), " operands, not ",
                   operation.operands.size());
  }
  if (!(operation.relative_tolerance >= 0 && operation.absolute_tolerance >= 0)) {
    return Invalid("a tolerance must be 0 or more");
  }
  std::vector<Plan> operands;
  for (const Terms& terms : operation.operands) {
    BF_ASSIGN_OR_RETURN(operands.emplace_back(), plan_operand(terms, sources, first));
    if (IsMean(operands.back().storage)) {
      return Invalid(
          "means can be added, but not multiplied, divided or enveloped; use the values() of "
          "to_hist()");
    }
    first += StoredTerms(terms).size();
  }
  if (operation.kind >= Operation::Kind::kMin)
    return PlanAlongAxis(operation, std::move(operands[0]), plan_operand);
  return PlanBinByBin(operation, std::move(operands));
}

}  // namespace binfleet
