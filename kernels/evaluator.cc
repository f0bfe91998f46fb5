#include "kernels/evaluator.h"

#include <algorithm>
#include <cmath>

namespace binfleet {
namespace {

// Such an operand travels whole with each request, and takes up to 2 MiB.
constexpr uint64_t kMaxSmallOperand = uint64_t{1} << 16;

bool AreFinite(std::span<const Word> words, Storage storage) {
  return storage == Storage::kInt64 ||
         std::ranges::all_of(words, [](Word word) { return std::isfinite(AsDouble(word)); });
}

}  // namespace

absl::Status Evaluator::FixSmallOperands(const PlannedSum& sum) {
  for (const PlannedTerm& term : sum.terms) {
    if (term.computed == nullptr) continue;
    ComputedCells& computed = *term.computed;
    for (ComputedCells::Operand& operand : computed.operands) {
      BF_RETURN_IF_ERROR(FixSmallOperands(operand.sum));
      // The first operand of a scale decides which of its cells are empty.
      const bool is_scaled = computed.function.kind == CellFunction::Kind::kScale &&
                             &operand == computed.operands.data();
      if (is_scaled || computed.function.kind == CellFunction::Kind::kMismatch ||
          operand.sum.terms.empty() || operand.count == 0 ||
          operand.count > std::min(kMaxSmallOperand, computed.count / 2)) {
        continue;
      }
      BF_ASSIGN_OR_RETURN(const std::unique_ptr<Scratch> cells,
                          Sum(operand.sum, {0, operand.count}));
      operand.sum.terms.clear();
      if (cells == nullptr) continue;
      operand.cells.resize(cells->words());
      BF_RETURN_IF_ERROR(cells->Read(0, operand.cells));
      // With two small operands no term is left to say where the result has cells.
      const bool others_have_terms = std::ranges::any_of(
          computed.operands, [](const auto& one) { return !one.sum.terms.empty(); });
      if (!others_have_terms || !AreFinite(operand.cells, operand.sum.storage))
        computed.keeps_zeros = false;
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Scratch>> Evaluator::Sum(const PlannedSum& sum, Run window) {
  const auto find = [this](const PlannedTerm& stored, Run cells) {
    return HolderOf(stored, cells);
  };
  RunsOfTerms runs(sum.terms.size());
  for (size_t i = 0; i < runs.size(); ++i) {
    if (sum.terms[i].computed == nullptr) continue;
    BF_ASSIGN_OR_RETURN(runs[i], FindComputedRuns(sum.terms[i], window, find));
  }
  return Sum(sum, window, std::move(runs));
}

absl::StatusOr<std::unique_ptr<Scratch>> Evaluator::Sum(const PlannedSum& sum, Run window,
                                                        RunsOfTerms runs) {
  BF_RETURN_IF_ERROR(check_());
  BF_ASSIGN_OR_RETURN(std::unique_ptr<Scratch> cells, SumStored(sum, window, runs));
  for (size_t i = 0; i < runs.size(); ++i) {
    for (const ComputedRun& run : runs[i]) {
      if (cells == nullptr) {
        BF_ASSIGN_OR_RETURN(cells, backend_.NewScratch(sum.storage, window.count));
      }
      BF_RETURN_IF_ERROR(AddRun(sum, sum.terms[i], window, run.cells, *cells));
    }
  }
  return cells;
}

absl::StatusOr<std::unique_ptr<Scratch>> Evaluator::SumOrZeros(const PlannedSum& sum, Run window) {
  BF_ASSIGN_OR_RETURN(std::unique_ptr<Scratch> cells, Sum(sum, window));
  if (cells != nullptr) return cells;
  return backend_.NewScratch(sum.storage, window.count);
}

absl::Status Evaluator::AddRun(const PlannedSum& sum, const PlannedTerm& term, Run window,
                               Run cells, Scratch& into) {
  const uint64_t tiles = ((cells.count - 1) >> kComputedTileShift) + 1;
  BF_ASSIGN_OR_RETURN(const std::unique_ptr<Scratch> computed,
                      backend_.AllocateScratch(CellFormat::Plain(term.computed->storage),
                                               tiles << kComputedTileShift));
  BF_RETURN_IF_ERROR(Compute(*term.computed, cells, {*computed, cells.first}));
  return backend_.AddProjection({term.projection, window, term.factors, sum.reduction},
                                {*computed, cells.first}, into);
}

absl::Status Evaluator::Compute(const ComputedCells& computed, Run cells, CellRun into) {
  std::vector<Run> needed;
  for (const ComputedCells::Operand& operand : computed.operands) {
    const Run bounds = operand.cells.empty() ? operand.lookup.Bounds(cells) : Run{0, operand.count};
    // Where a broadcast operand starts again, a short run needs both of its ends.
    if (bounds.count > std::max(2 * cells.count, kMaxSmallOperand)) {
      const uint64_t half = cells.count / 2;
      BF_RETURN_IF_ERROR(Compute(computed, {cells.first, half}, into));
      return Compute(computed, {cells.first + half, cells.count - half}, into);
    }
    needed.push_back(bounds);
  }
  std::vector<std::unique_ptr<Scratch>> scratches;
  std::vector<Computation::Operand> operands;
  for (size_t i = 0; i < needed.size(); ++i) {
    const ComputedCells::Operand& operand = computed.operands[i];
    if (operand.cells.empty() && needed[i].count > 0) {
      BF_ASSIGN_OR_RETURN(scratches.emplace_back(), SumOrZeros(operand.sum, needed[i]));
    } else {
      BF_ASSIGN_OR_RETURN(scratches.emplace_back(),
                          backend_.NewScratch(operand.sum.storage, needed[i].count));
      BF_RETURN_IF_ERROR(scratches.back()->Write(operand.cells));
    }
    operands.push_back(
        {scratches.back().get(), needed[i].first, &operand.lookup, operand.variance});
  }
  return backend_.Compute({computed.function, cells, operands}, into);
}

}  // namespace binfleet
