#include "core/computed_runs.h"

#include <algorithm>
#include <bit>

#include "core/limits.h"
#include "core/status.h"

namespace binfleet {
namespace {

// Cutting finer than this would cost more than computing the cells.
constexpr uint64_t kMinComputedRun = uint64_t{1} << 14;

HolderId HolderOfCells(const ComputedCells& computed, Run cells, HolderFinder find);

// Where most cells are stored, looking for the gaps would take longer than computing them.
bool IsSparse(const ComputedCells& computed) { return computed.stored_cells < computed.count / 8; }

HolderId HolderOfTerm(const PlannedTerm& term, Run window, HolderFinder find) {
  if (term.computed == nullptr) return find(term, window);
  const ComputedCells& computed = *term.computed;
  // A nested operation is taken whole, or the search would grow as a power of the depth.
  if (computed.function.kind != CellFunction::Kind::kCopy || !IsSparse(computed)) {
    return HolderOfCells(computed, {0, computed.count}, find);
  }
  // But the terms of a copy can be followed straight to the window.
  HolderId holder = kNoHolder;
  for (PlannedTerm copied : computed.operands[0].sum.terms) {
    copied.projection = copied.projection.Then(term.projection);
    holder = JoinHolders(holder, HolderOfTerm(copied, window, find));
  }
  return holder;
}

HolderId HolderOfSum(const PlannedSum& sum, Run window, HolderFinder find) {
  HolderId holder = kNoHolder;
  for (const PlannedTerm& term : sum.terms) {
    if (window.count == 0 || holder == kSeveralHolders) break;
    holder = JoinHolders(holder, HolderOfTerm(term, window, find));
  }
  return holder;
}

HolderId HolderOfCells(const ComputedCells& computed, Run cells, HolderFinder find) {
  HolderId holder = kNoHolder;
  for (const ComputedCells::Operand& operand : computed.operands) {
    holder = JoinHolders(holder, HolderOfSum(operand.sum, operand.lookup.Bounds(cells), find));
    if (holder == kNoHolder && computed.function.kind == CellFunction::Kind::kScale) return holder;
  }
  return holder == kNoHolder && !computed.keeps_zeros ? kSeveralHolders : holder;
}

class RunFinder {
 public:
  RunFinder(const PlannedTerm& term, Run window, HolderFinder find)
      : term_(term), computed_(*term.computed), window_(window), find_(find) {}

  absl::StatusOr<std::vector<ComputedRun>> Find() {
    BF_RETURN_IF_ERROR(VisitAll());
    for (ComputedRun& run : runs_) run.holder = HolderOfCells(computed_, run.cells, find_);
    std::erase_if(runs_, [](const ComputedRun& run) { return run.holder == kNoHolder; });
    return std::move(runs_);
  }

 private:
  absl::Status VisitAll() {
    // In two halves, since the whole may round up to 2^64.
    const uint64_t half = std::max(std::bit_floor(computed_.count), kMinComputedRun);
    BF_RETURN_IF_ERROR(Visit(0, half));
    return computed_.count > half ? Visit(half, half) : absl::OkStatus();
  }

  absl::Status Visit(uint64_t first, uint64_t size) {
    if (first >= computed_.count) return absl::OkStatus();
    const Run cells = {first, std::min(size, computed_.count - first)};
    if (Intersect(term_.projection.Bounds(cells), window_).count == 0) return absl::OkStatus();
    const bool has_gaps =
        computed_.keeps_zeros || computed_.function.kind == CellFunction::Kind::kScale;
    if (has_gaps && IsSparse(computed_) && HolderOfCells(computed_, cells, find_) == kNoHolder)
      return absl::OkStatus();
    if (size <= kMinComputedRun) return Add(cells);
    BF_RETURN_IF_ERROR(Visit(first, size / 2));
    return Visit(first + size / 2, size / 2);
  }

  absl::Status Add(Run cells) {
    total_ += cells.count;
    if (total_ > kMaxProjectedCells + computed_.stored_cells) {
      return Invalid("the operation would compute more than ", kMaxProjectedCells,
                     " cells beyond those that are filled; select less");
    }
    Run* last = runs_.empty() ? nullptr : &runs_.back().cells;
    if (last != nullptr && last->first + last->count == cells.first &&
        cells.first % kMaxComputedRun != 0) {
      last->count += cells.count;
    } else {
      runs_.push_back({cells});
    }
    return absl::OkStatus();
  }

  const PlannedTerm& term_;
  const ComputedCells& computed_;
  const Run window_;
  const HolderFinder find_;
  std::vector<ComputedRun> runs_;
  uint64_t total_ = 0;
};

}  // namespace

absl::StatusOr<std::vector<ComputedRun>> FindComputedRuns(const PlannedTerm& term, Run window,
                                                          HolderFinder find) {
  return RunFinder(term, window, find).Find();
}

}  // namespace binfleet
