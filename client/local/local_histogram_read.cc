// The reads of LocalHistogram.
#include <algorithm>
#include <array>
#include <map>
#include <utility>
#include <vector>

#include "client/book.h"
#include "client/filled_cells.h"
#include "client/local/local_histogram.h"
#include "core/plan.h"
#include "core/remainder.h"
#include "core/status.h"
#include "core/tile_lists.h"
#include "core/windows.h"
#include "kernels/evaluator.h"
#include "kernels/sparse/sparse_evaluator.h"
#include "kernels/sparse/sparse_sum.h"

namespace binfleet {
namespace {

// Appends the operands' histograms, and returns their terms.
Terms Unzip(std::span<const LocalHistogram::Operand> operands,
            std::vector<const LocalHistogram*>& histograms) {
  Terms terms;
  for (const auto& [histogram, term] : operands) {
    histograms.insert(histograms.end(), StoredTerms({&term, 1}).size(), histogram);
    terms.push_back(term);
  }
  return terms;
}

absl::Status CheckCount(std::span<const LocalHistogram* const> histograms, size_t stored_terms) {
  if (!histograms.empty() && histograms.size() == stored_terms) return absl::OkStatus();
  return Invalid("a sum needs at least one term, and a histogram for each");
}

// From the cells of one layout to those of another, whose axis i is axis order[i] of the first.
Restriding Transposition(const Layout& from, const Layout& to, std::span<const size_t> order) {
  std::vector<uint64_t> strides(order.size());
  for (size_t i = 0; i < to.binners().size(); ++i) {
    strides[order[to.fixed_axes()[i]]] = to.binners()[i].stride;
  }
  Restriding transposition;
  bool moves = false;
  for (size_t i = 0; i < from.binners().size(); ++i) {
    const uint64_t stride = strides[from.fixed_axes()[i]];
    transposition.AddAxis(from.binners()[i].extent(), stride);
    moves = moves || stride != from.binners()[i].stride;
  }
  return moves ? transposition : Restriding();
}

}  // namespace

// The histograms of one read, as plans and windows need them.
class LocalHistogram::Query final : public Evaluator {
 public:
  explicit Query(std::span<const LocalHistogram* const> histograms)
      : Evaluator(*histograms[0]->backend_, absl::OkStatus), histograms_(histograms) {}

  // One for each of the histograms.
  absl::StatusOr<std::vector<const Shape*>> Shapes() {
    std::vector<const Shape*> shapes;
    for (const LocalHistogram* histogram : histograms_) {
      if (histogram->backend_ != &backend())
        return Invalid("the histograms are on different devices");
      Shape& shape = shapes_[histogram];
      shapes.push_back(&shape);
      if (shape.layout != nullptr) continue;
      BF_ASSIGN_OR_RETURN(shape.layout, Layout::Create(histogram->spec()));
      shape.blocks = histogram->blocks_.keys();
      shape.magnitude = histogram->magnitude_;
      shape.weighted = histogram->weighted_;
      shape.stored_cells = histogram->bytes() / shape.layout->cell_bytes();
    }
    return shapes;
  }

  // Of the histograms that Shapes has found, each counted once.
  uint64_t entries() const {
    uint64_t sum = 0;
    for (const auto& [histogram, shape] : shapes_) sum = SaturatedSum(sum, histogram->entries_);
    return sum;
  }

  // Passes on the result's cells, as Plain ones.
  absl::Status Read(const Plan& plan, absl::FunctionRef<absl::Status(const Sums&)> use) {
    if (IsMostlyEmpty(plan)) {
      const auto use_singles = [&](std::span<const uint64_t> numbers, std::span<const Word> words) {
        return use({RunsOfSingles(numbers), words});
      };
      BF_ASSIGN_OR_RETURN(const bool done, NewSparseEvaluator().Read(plan, use_singles));
      if (done) return absl::OkStatus();
    }
    const Spec& spec = plan.result.layout->spec();
    BF_ASSIGN_OR_RETURN(const std::vector<Window> windows, Windows(std::array{&plan}));
    const std::optional<Plan> gross = PlanGrossSum(plan);
    for (const Window& window : windows) {
      BF_ASSIGN_OR_RETURN(std::vector<Word> words, Fetch(plan, window.cells));
      const std::span<Word> cells = RoundCells(CellFormat::Reduced(spec.storage), words);
      if (gross) {
        BF_RETURN_IF_ERROR(
            ClampRemainder(spec, cells, [&] { return Fetch(*gross, window.cells); }));
      }
      BF_RETURN_IF_ERROR(use({{&window.cells, 1}, cells}));
    }
    return absl::OkStatus();
  }

  absl::Status Stream(const std::string& name, const Plan& plan, ReadSink& sink) {
    BF_RETURN_IF_ERROR(sink.OnHistogram(name, plan.result.layout));
    const std::vector<BlockLabels> unlabelled(1);
    BF_RETURN_IF_ERROR(
        sink.OnBlocks(plan.result.layout->grows() ? plan.result.blocks : unlabelled));
    return Read(plan, [&sink](const Sums& cells) { return sink.OnCells(cells); });
  }

  // `result` is from CreateDense.
  absl::Status Write(const Plan& plan, std::span<const size_t> order, LocalHistogram& result) {
    const Restriding places = Transposition(*plan.result.layout, *result.layout_, order);
    BF_ASSIGN_OR_RETURN(const std::vector<Window> windows, Windows(std::array{&plan}));
    for (const Window& window : windows) {
      BF_ASSIGN_OR_RETURN(const std::unique_ptr<Scratch> cells, SumOrZeros(plan, window.cells));
      BF_ASSIGN_OR_RETURN(const uint64_t magnitude,
                          result.store_->SetRounded({*cells, window.cells.first}, places));
      BF_ASSIGN_OR_RETURN(result.magnitude_, AddMagnitudes(result.magnitude_, magnitude));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<double> SumNll(const LikelihoodPlan& plan) {
    if (IsMostlyEmpty(plan)) {
      BF_ASSIGN_OR_RETURN(const std::optional<double> sum, NewSparseEvaluator().SumNll(plan));
      if (sum) return *sum;
    }
    BF_ASSIGN_OR_RETURN(const std::vector<Window> windows,
                        Windows(std::array{&plan.observed, &plan.expected}));
    Compensated total;
    for (const Window& window : windows) {
      BF_ASSIGN_OR_RETURN(const auto n, SumOrZeros(plan.observed, window.cells));
      BF_ASSIGN_OR_RETURN(const auto mu, SumOrZeros(plan.expected, window.cells));
      BF_ASSIGN_OR_RETURN(const Compensated part,
                          backend().SumNll(*n, *mu, plan.counted, window.cells.first));
      total.Add(part);
    }
    return total.Rounded();
  }

 private:
  HybridStore& StoreOf(const PlannedTerm& term) const { return *histograms_[term.stored]->store_; }

  absl::StatusOr<std::vector<Window>> Windows(std::span<const Plan* const> plans) {
    uint64_t stored_cells = 0;
    for (const Plan* plan : plans) {
      BF_RETURN_IF_ERROR(FixSmallOperands(*plan));
      stored_cells += plan->result.stored_cells;
    }
    return WholeWindows(plans[0]->result.cells(), stored_cells);
  }

  absl::StatusOr<std::vector<Word>> Fetch(const Plan& plan, Run window) {
    BF_ASSIGN_OR_RETURN(const std::unique_ptr<Scratch> cells, SumOrZeros(plan, window));
    std::vector<Word> words(cells->words());
    BF_RETURN_IF_ERROR(cells->Read(0, words));
    return words;
  }

  SparseEvaluator NewSparseEvaluator() const {
    const auto find_parts = [this](const PlannedSum& sum) {
      return std::vector<FetchCells>{std::bind_front(&Query::SumFilled, this, std::cref(sum))};
    };
    return {find_parts, check()};
  }

  absl::StatusOr<SparseCells> SumFilled(const PlannedSum& sum, uint64_t first) const {
    SparseSum cells(sum.storage, sum.reduction, first, kSparseReadCells);
    for (const PlannedTerm& term : sum.terms) {
      if (term.computed != nullptr) continue;
      HybridStore& store = StoreOf(term);
      const auto fetch = [&](uint64_t from) { return store.ReadFilled(from, cells.piece_cells()); };
      BF_RETURN_IF_ERROR(
          cells.AddTerm(term.projection, term.factors, store.layout().storage(), fetch, check()));
    }
    return std::move(cells).Finish();
  }

  HolderId HolderOf(const PlannedTerm& term, Run window) override {
    // SumStored reports an error.
    return StoreOf(term).Reaches(term.projection, window).value_or(true) ? 1 : kNoHolder;
  }

  absl::StatusOr<std::unique_ptr<Scratch>> SumStored(const PlannedSum& sum, Run window,
                                                     RunsOfTerms& /*runs*/) override {
    std::unique_ptr<Scratch> cells;
    for (const PlannedTerm& term : sum.terms) {
      if (term.computed != nullptr) continue;
      HybridStore& store = StoreOf(term);
      BF_ASSIGN_OR_RETURN(const HybridStore::Parts parts, store.Select(term.projection, window));
      if (parts.empty()) continue;
      BF_RETURN_IF_ERROR(store.AddTerm(
          parts, {term.projection, window, term.factors, sum.reduction}, sum.storage, cells));
    }
    return cells;
  }

  const std::span<const LocalHistogram* const> histograms_;
  std::map<const LocalHistogram*, Shape> shapes_;
};

absl::StatusOr<Histogram> LocalHistogram::Read(const Selection& selection) const {
  return ReadSum(std::array{Operand{this, {selection}}});
}

absl::StatusOr<Histogram> LocalHistogram::ReadSum(std::span<const Operand> operands) {
  std::vector<const LocalHistogram*> histograms;
  const Terms terms = Unzip(operands, histograms);
  return ReadSum(terms, histograms);
}

absl::StatusOr<Histogram> LocalHistogram::ReadSum(
    const Terms& terms, std::span<const LocalHistogram* const> histograms) {
  BF_RETURN_IF_ERROR(CheckCount(histograms, StoredTerms(terms).size()));
  Query query(histograms);
  BF_ASSIGN_OR_RETURN(const std::vector<const Shape*> shapes, query.Shapes());
  BF_ASSIGN_OR_RETURN(const Plan plan, PlanSum(terms, shapes));
  BF_ASSIGN_OR_RETURN(HistogramBuilder builder,
                      HistogramBuilder::Create(plan.result.layout, ResultOrder(terms)));
  BF_RETURN_IF_ERROR(builder.AddBlocks(plan.result.blocks));
  BF_RETURN_IF_ERROR(query.Read(plan, [&builder](const Sums& cells) {
    builder.SetCells(cells);
    return absl::OkStatus();
  }));
  return std::move(builder).Finish();
}

absl::Status LocalHistogram::StreamSum(const Terms& terms,
                                       std::span<const LocalHistogram* const> histograms,
                                       ReadSink& sink) {
  BF_RETURN_IF_ERROR(CheckCount(histograms, StoredTerms(terms).size()));
  Query query(histograms);
  BF_ASSIGN_OR_RETURN(const std::vector<const Shape*> shapes, query.Shapes());
  BF_ASSIGN_OR_RETURN(const Plan plan, PlanSum(terms, shapes));
  return query.Stream(StoredTerms(terms)[0]->selection.histogram, plan, sink);
}

absl::StatusOr<LocalHistogram> LocalHistogram::Evaluate(
    const Terms& terms, std::span<const LocalHistogram* const> histograms,
    std::vector<size_t> order) {
  BF_RETURN_IF_ERROR(CheckCount(histograms, StoredTerms(terms).size()));
  Backend& backend = *histograms[0]->backend_;
  Query query(histograms);
  BF_ASSIGN_OR_RETURN(const std::vector<const Shape*> shapes, query.Shapes());
  BF_ASSIGN_OR_RETURN(const Plan plan, PlanSum(terms, shapes));
  BF_ASSIGN_OR_RETURN(order, CompleteOrder(*plan.result.layout, order));
  // The host merges the lists of sparse results, and checks what `without` leaves.
  if (!IsMostlyEmpty(plan) && !PlanGrossSum(plan)) {
    BF_ASSIGN_OR_RETURN(std::optional<LocalHistogram> dense,
                        CreateDense(plan.result, query.entries(), order, backend));
    if (dense) {
      BF_RETURN_IF_ERROR(query.Write(plan, order, *dense));
      return *std::move(dense);
    }
  }
  CellRecorder recorder(std::move(order));
  BF_RETURN_IF_ERROR(query.Stream("", plan, recorder));
  BF_ASSIGN_OR_RETURN(FilledCells filled, recorder.Finish());
  std::vector<Sums> cells;
  cells.reserve(filled.pieces.size());
  for (const FilledCells::Piece& piece : filled.pieces) cells.push_back({piece.runs, piece.words});
  return Create(std::move(filled.spec), backend, filled.blocks, cells);
}

absl::StatusOr<double> LocalHistogram::PoissonNll(std::span<const Operand> observed,
                                                  std::span<const Operand> expected, bool flow) {
  std::vector<const LocalHistogram*> histograms;
  const Terms observed_terms = Unzip(observed, histograms);
  const Terms expected_terms = Unzip(expected, histograms);
  return PoissonNll(observed_terms, expected_terms, histograms, flow);
}

absl::StatusOr<double> LocalHistogram::PoissonNll(const Terms& observed, const Terms& expected,
                                                  std::span<const LocalHistogram* const> histograms,
                                                  bool flow) {
  BF_RETURN_IF_ERROR(
      CheckCount(histograms, StoredTerms(observed).size() + StoredTerms(expected).size()));
  Query query(histograms);
  BF_ASSIGN_OR_RETURN(const std::vector<const Shape*> shapes, query.Shapes());
  BF_ASSIGN_OR_RETURN(const LikelihoodPlan plan, PlanLikelihood(observed, expected, shapes, flow));
  return query.SumNll(plan);
}

}  // namespace binfleet
