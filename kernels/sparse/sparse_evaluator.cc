#include "kernels/sparse/sparse_evaluator.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>
#include <memory>
#include <optional>
#include <utility>

#include "core/likelihood.h"
#include "core/remainder.h"
#include "core/status.h"
#include "kernels/sparse/cell_mapper.h"
#include "kernels/sparse/sparse_sum.h"

namespace binfleet {
namespace {

// Up to these sizes, a dense result takes a few milliseconds, and dense computed cells some more.
constexpr uint64_t kMaxDenseResult = uint64_t{1} << 16;
constexpr uint64_t kMaxDenseComputed = uint64_t{1} << 22;
// A filled cell costs about as much as this many cells of a window.
constexpr uint64_t kCellsPerStored = 4;

// Parts are merged in pieces of about this size, which are sorted within the cache.
constexpr size_t kMergedPieceCells = size_t{1} << 16;
constexpr size_t kComputedPieceCells = kSparseReadCells / 4;

bool HasFewStored(uint64_t cells, uint64_t stored_cells) {
  return cells > kMaxDenseResult && stored_cells < cells / kCellsPerStored;
}

bool HasMostlyEmptyTerm(const PlannedSum& sum) {
  return std::ranges::any_of(sum.terms, [](const PlannedTerm& term) {
    const ComputedCells* computed = term.computed.get();
    if (computed == nullptr) return false;
    return (computed->count > kMaxDenseComputed &&
            computed->stored_cells < computed->count / kCellsPerStored) ||
           std::ranges::any_of(computed->operands, HasMostlyEmptyTerm,
                               &ComputedCells::Operand::sum);
  });
}

// Keeps the latest piece of Reduced cells, so that sources can advance at their own paces.
class SparseCursor {
 public:
  SparseCursor(FetchCells fetch, Storage storage)
      : fetch_(std::move(fetch)), words_(CellFormat::Reduced(storage).words()) {}

  // Afterwards it has all cells from `first` up to end().
  absl::Status Seek(uint64_t first) {
    if (first >= first_ && first < piece_.end) return absl::OkStatus();
    piece_ = {.end = 0};
    BF_ASSIGN_OR_RETURN(piece_, fetch_(first));
    first_ = first;
    return absl::OkStatus();
  }
  uint64_t end() const { return piece_.end; }

  std::span<const uint64_t> Numbers(uint64_t first, uint64_t end) const {
    return {std::ranges::lower_bound(piece_.numbers, first),
            std::ranges::lower_bound(piece_.numbers, end)};
  }
  std::span<const Word> WordsOf(std::span<const uint64_t> numbers) const {
    return std::span(piece_.words)
        .subspan((numbers.data() - piece_.numbers.data()) * words_, numbers.size() * words_);
  }

  // The cells with these ascending numbers, empty or not.
  absl::StatusOr<std::vector<Word>> Gather(std::span<const uint64_t> numbers) {
    std::vector<Word> words(numbers.size() * words_);
    std::span<const uint64_t> own;
    for (size_t i = 0; i < numbers.size(); ++i) {
      if (i == 0 || numbers[i] >= end()) {
        BF_RETURN_IF_ERROR(Seek(numbers[i]));
        own = Numbers(numbers[i], end());
      }
      while (!own.empty() && own.front() < numbers[i]) own = own.subspan(1);
      if (own.empty() || own.front() != numbers[i]) continue;
      std::ranges::copy(WordsOf(own.first(1)), &words[i * words_]);
    }
    return words;
  }

 private:
  FetchCells fetch_;
  size_t words_;
  uint64_t first_ = 0;
  SparseCells piece_ = {.end = 0};
};

// Moves all cursors to `first`, and returns the end of a piece that they all have.
absl::StatusOr<uint64_t> SeekAll(std::span<SparseCursor> cursors, uint64_t first) {
  uint64_t end = kNoEnd;
  for (SparseCursor& cursor : cursors) {
    BF_RETURN_IF_ERROR(cursor.Seek(first));
    const std::span<const uint64_t> numbers = cursor.Numbers(first, kNoEnd);
    const size_t share = kMergedPieceCells / cursors.size() + 1;
    end = std::min(end, numbers.size() > share ? numbers[share] : cursor.end());
  }
  return end;
}

// The numbers from `first` on that any cursor has, as far as all of them reach. It has no words.
absl::StatusOr<SparseCells> UniteNumbers(std::span<SparseCursor> cursors, uint64_t first) {
  SparseCells all;
  BF_ASSIGN_OR_RETURN(all.end, SeekAll(cursors, first));
  for (const SparseCursor& cursor : cursors) {
    std::ranges::set_union(std::exchange(all.numbers, {}), cursor.Numbers(first, all.end),
                           std::back_inserter(all.numbers));
  }
  return all;
}

// The operand's sum with its cells numbered as the computed ones are. Unset if it is broadcast.
std::optional<PlannedSum> Renumber(const ComputedCells::Operand& operand) {
  const Projection& lookup = operand.lookup;
  if (!lookup.keeps_offsets()) return std::nullopt;
  const uint64_t block_cells = lookup.cells_per_block();
  std::vector<uint64_t> starts(operand.count / block_cells, kDropped);
  for (size_t block = 0; block < lookup.bases.size(); ++block) {
    if (lookup.bases[block] >= operand.count) continue;
    uint64_t& start = starts[lookup.bases[block] / block_cells];
    if (std::exchange(start, block * block_cells) != kDropped) return std::nullopt;
  }
  PlannedSum sum = operand.sum;
  for (PlannedTerm& term : sum.terms) {
    for (uint64_t& base : term.projection.bases) {
      if (base != kDropped) base = starts[base / block_cells] + base % block_cells;
    }
  }
  return sum;
}

// All cells of a source, or none if they are too many to hold.
absl::StatusOr<std::optional<SparseCells>> FetchAll(const FetchCells& fetch) {
  SparseCells all = {.end = 0};
  while (all.end != kNoEnd) {
    BF_ASSIGN_OR_RETURN(const SparseCells piece, fetch(all.end));
    std::ranges::copy(piece.numbers, std::back_inserter(all.numbers));
    std::ranges::copy(piece.words, std::back_inserter(all.words));
    all.end = piece.end;
    if (all.numbers.size() > kSparseReadCells) return std::nullopt;
  }
  return all;
}

// Computes the cells in which an operand that is not broadcast has something.
struct SparseComputation {
  absl::StatusOr<SparseCells> Fetch(uint64_t first) {
    BF_ASSIGN_OR_RETURN(const SparseCells candidates, UniteNumbers(cursors, first));
    std::array<std::vector<Word>, 2> words;
    for (size_t i = 0, next = 0; i < computed.operands.size(); ++i) {
      if (i == broadcast_operand) {
        words[i] = LookUpBroadcast(candidates.numbers);
      } else {
        BF_ASSIGN_OR_RETURN(words[i], cursors[next++].Gather(candidates.numbers));
      }
    }
    SparseCells piece = {.end = candidates.end};
    for (size_t cell = 0; cell < candidates.numbers.size(); ++cell) {
      std::array<OperandCell, 2> operands;
      for (size_t i = 0; i < computed.operands.size(); ++i) {
        const Storage storage = computed.operands[i].sum.storage;
        operands[i] = {&words[i][cell * CellFormat::Reduced(storage).words()], storage,
                       computed.operands[i].variance};
      }
      const CellFunction::Result result = computed.function(operands[0], operands[1]);
      piece.numbers.push_back(candidates.numbers[cell]);
      piece.words.push_back(AsWord(result.value + 0.0));  // As in ComputationView.
      if (computed.storage == Storage::kWeight) piece.words.push_back(AsWord(result.variance));
    }
    return piece;
  }

  std::vector<Word> LookUpBroadcast(std::span<const uint64_t> numbers) const {
    const ComputedCells::Operand& operand = computed.operands[broadcast_operand];
    const size_t size = CellFormat::Reduced(operand.sum.storage).words();
    const CellMapper lookup(operand.lookup);
    std::vector<Word> words(numbers.size() * size);
    for (size_t i = 0; i < numbers.size(); ++i) {
      double factor = 1;
      const uint64_t cell = lookup.Target(numbers[i], factor);
      const auto found = std::ranges::lower_bound(broadcast.numbers, cell);
      if (found == broadcast.numbers.end() || *found != cell) continue;
      std::copy_n(&broadcast.words[(found - broadcast.numbers.begin()) * size], size,
                  &words[i * size]);
    }
    return words;
  }

  const ComputedCells& computed;
  std::vector<SparseCursor> cursors = {};
  size_t broadcast_operand = SIZE_MAX;
  SparseCells broadcast = {};
};

bool AreFinite(const SparseCells& cells, Storage storage) {
  return !CellFormat::Reduced(storage).compensated ||
         std::ranges::all_of(cells.words, [](Word word) { return std::isfinite(AsDouble(word)); });
}

}  // namespace

bool IsMostlyEmpty(const Plan& plan) {
  return HasFewStored(plan.result.cells(), plan.result.stored_cells) || HasMostlyEmptyTerm(plan);
}

bool IsMostlyEmpty(const LikelihoodPlan& plan) {
  const uint64_t stored = plan.observed.result.stored_cells + plan.expected.result.stored_cells;
  return HasFewStored(plan.observed.result.cells(), stored) || HasMostlyEmptyTerm(plan.observed) ||
         HasMostlyEmptyTerm(plan.expected);
}

absl::StatusOr<FetchCells> SparseEvaluator::OpenComputed(const ComputedCells& computed) const {
  if (!computed.keeps_zeros) return FetchCells();
  auto state = std::make_shared<SparseComputation>(SparseComputation{computed});
  for (size_t i = 0; i < computed.operands.size(); ++i) {
    const ComputedCells::Operand& operand = computed.operands[i];
    const std::optional<PlannedSum> renumbered = Renumber(operand);
    BF_ASSIGN_OR_RETURN(FetchCells fetch, OpenSum(renumbered.value_or(operand.sum)));
    if (fetch == nullptr) return fetch;
    if (renumbered) {
      state->cursors.emplace_back(std::move(fetch), operand.sum.storage);
      continue;
    }
    BF_ASSIGN_OR_RETURN(std::optional<SparseCells> all, FetchAll(fetch));
    // Zero times infinity fills a cell of a product, but not of a scale.
    const bool scales = computed.function.kind == CellFunction::Kind::kScale;
    if (!all || (scales ? i == 0 : !AreFinite(*all, operand.sum.storage))) return FetchCells();
    state->broadcast_operand = i;
    state->broadcast = *std::move(all);
  }
  if (state->cursors.empty()) return FetchCells();
  return [state](uint64_t first) { return state->Fetch(first); };
}

absl::StatusOr<FetchCells> SparseEvaluator::OpenSum(PlannedSum planned) const {
  const auto sum = std::make_shared<const PlannedSum>(std::move(planned));
  const auto parts = std::make_shared<std::vector<SparseCursor>>();
  for (FetchCells& part : find_parts_(*sum)) parts->emplace_back(std::move(part), sum->storage);
  for (const PlannedTerm& term : sum->terms) {
    if (term.computed == nullptr) continue;
    BF_ASSIGN_OR_RETURN(FetchCells computed, OpenComputed(*term.computed));
    if (computed == nullptr) return computed;
    const auto project = [this, sum, &term,
                          computed](uint64_t first) -> absl::StatusOr<SparseCells> {
      SparseSum part(sum->storage, sum->reduction, first, kComputedPieceCells);
      BF_RETURN_IF_ERROR(
          part.AddTerm(term.projection, term.factors, term.computed->storage, computed, check_));
      return std::move(part).Finish();
    };
    parts->emplace_back(project, sum->storage);
  }
  return [this, sum, parts](uint64_t first) -> absl::StatusOr<SparseCells> {
    BF_RETURN_IF_ERROR(check_());
    BF_ASSIGN_OR_RETURN(const uint64_t end, SeekAll(*parts, first));
    SparseSum total(sum->storage, sum->reduction, first, SIZE_MAX);
    for (const SparseCursor& part : *parts) {
      const std::span<const uint64_t> numbers = part.Numbers(first, end);
      total.Add(numbers, part.WordsOf(numbers));
    }
    SparseCells piece = std::move(total).Finish();
    piece.end = end;
    return piece;
  };
}

absl::StatusOr<bool> SparseEvaluator::Read(const Plan& plan, Sink sink) const {
  BF_ASSIGN_OR_RETURN(const FetchCells fetch, OpenSum(plan));
  if (fetch == nullptr) return false;
  std::optional<SparseCursor> gross;
  if (const std::optional<Plan> gross_plan = PlanGrossSum(plan)) {
    BF_ASSIGN_OR_RETURN(FetchCells fetch_gross, OpenSum(*gross_plan));
    gross.emplace(std::move(fetch_gross), plan.storage);
  }
  for (uint64_t first = 0; first != kNoEnd;) {
    BF_ASSIGN_OR_RETURN(SparseCells piece, fetch(first));
    const std::span<Word> cells = RoundCells(CellFormat::Reduced(plan.storage), piece.words);
    if (gross) {
      BF_RETURN_IF_ERROR(ClampRemainder(plan.result.layout->spec(), cells,
                                        [&] { return gross->Gather(piece.numbers); }));
    }
    BF_RETURN_IF_ERROR(sink(piece.numbers, cells));
    first = piece.end;
  }
  return true;
}

absl::StatusOr<std::optional<double>> SparseEvaluator::SumNll(const LikelihoodPlan& plan) const {
  std::vector<SparseCursor> sides;
  for (const Plan* side : {&plan.observed, &plan.expected}) {
    BF_ASSIGN_OR_RETURN(FetchCells fetch, OpenSum(*side));
    if (fetch == nullptr) return std::nullopt;
    sides.emplace_back(std::move(fetch), side->storage);
  }
  const CellFormat observed = CellFormat::Reduced(plan.observed.storage);
  const CellFormat expected = CellFormat::Reduced(plan.expected.storage);
  Compensated total;
  for (uint64_t first = 0; first != kNoEnd;) {
    BF_ASSIGN_OR_RETURN(const SparseCells piece, UniteNumbers(sides, first));
    BF_ASSIGN_OR_RETURN(const std::vector<Word> n, sides[0].Gather(piece.numbers));
    BF_ASSIGN_OR_RETURN(const std::vector<Word> mu, sides[1].Gather(piece.numbers));
    for (size_t i = 0; i < piece.numbers.size(); ++i) {
      total.Add(CellNll(observed.storage, &n[i * observed.words()], expected.storage,
                        &mu[i * expected.words()], plan.counted.data(), plan.counted.size(),
                        piece.numbers[i]));
    }
    first = piece.end;
  }
  return total.Rounded();
}

}  // namespace binfleet
