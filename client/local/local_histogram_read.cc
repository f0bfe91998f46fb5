// The reads of LocalHistogram.
#include <algorithm>
#include <array>
#include <map>
#include <utility>
#include <vector>

#include "client/local/local_histogram.h"
#include "core/plan.h"
#include "core/remainder.h"
#include "core/status.h"
#include "core/windows.h"
#include "kernels/evaluator.h"
#include "kernels/sum_terms.h"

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
      shape.stored_cells = histogram->tiles_.Count() << shape.layout->tile_shift();
    }
    return shapes;
  }

  absl::StatusOr<std::vector<Window>> Windows(std::span<const Plan* const> plans) {
    const Shape& result = plans[0]->result;
    std::vector<TileSource> sources;
    for (const Plan* plan : plans) {
      BF_RETURN_IF_ERROR(FixSmallOperands(*plan));
      for (const PlannedTerm& term : plan->terms) sources.push_back(SourceOf(term));
    }
    if (std::ranges::any_of(plans, &Plan::has_computed_terms))
      return WholeWindows(result.cells(), result.stored_cells);
    return SplitIntoWindows(sources, result.cells());
  }

  // Without computed terms, only the tiles that the window lists are looked at.
  absl::StatusOr<std::unique_ptr<Scratch>> SumWindow(const Plan& plan, const Window& window) {
    window_ = window.sources.empty() ? nullptr : &window;
    return SumOrZeros(plan, window.cells);
  }

 private:
  TileSource SourceOf(const PlannedTerm& term) const {
    const LocalHistogram& histogram = *histograms_[term.stored];
    return {&term.projection, histogram.layout_->tile_shift(), &histogram.tiles_};
  }

  HolderId HolderOf(const PlannedTerm& term, Run window) override {
    const LocalHistogram* histogram = histograms_[term.stored];
    const auto [tiles, added] = sorted_tiles_.try_emplace(histogram);
    if (added) tiles->second = histogram->tiles_.Sorted();
    return Reaches(SourceOf(term), tiles->second, window) ? 1 : kNoHolder;
  }

  absl::StatusOr<std::unique_ptr<Scratch>> SumStored(const PlannedSum& sum, Run window,
                                                     RunsOfTerms& /*runs*/) override {
    std::unique_ptr<Scratch> cells;
    for (const PlannedTerm& term : sum.terms) {
      if (term.computed != nullptr ||
          (window_ != nullptr && !window_->sources.contains(term.stored)))
        continue;
      StoredTerm stored = {histograms_[term.stored]->store_.get(), &term.projection, std::nullopt,
                           term.factors, sum.reduction};
      if (window_ != nullptr) stored.tiles = window_->sources.at(term.stored);
      BF_RETURN_IF_ERROR(AddTerm(backend(), sum.storage, stored, window, cells));
    }
    return cells;
  }

  const std::span<const LocalHistogram* const> histograms_;
  std::map<const LocalHistogram*, Shape> shapes_;
  std::map<const LocalHistogram*, std::vector<uint64_t>> sorted_tiles_;
  const Window* window_ = nullptr;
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
  if (histograms.empty() || histograms.size() != StoredTerms(terms).size()) {
    return Invalid("a sum needs at least one term, and a histogram for each");
  }
  Query query(histograms);
  BF_ASSIGN_OR_RETURN(const std::vector<const Shape*> shapes, query.Shapes());
  BF_ASSIGN_OR_RETURN(const Plan plan, PlanSum(terms, shapes));
  BF_ASSIGN_OR_RETURN(HistogramBuilder builder,
                      HistogramBuilder::Create(plan.result.layout, ResultOrder(terms)));
  BF_RETURN_IF_ERROR(builder.AddBlocks(plan.result.blocks));
  BF_ASSIGN_OR_RETURN(const std::vector<Window> windows, query.Windows(std::array{&plan}));
  const auto fetch = [&](const Window& window,
                         const Plan& sum) -> absl::StatusOr<std::vector<Word>> {
    BF_ASSIGN_OR_RETURN(const std::unique_ptr<Scratch> cells, query.SumWindow(sum, window));
    std::vector<Word> words(cells->words());
    BF_RETURN_IF_ERROR(cells->Read(0, words));
    return words;
  };
  const Spec& spec = plan.result.layout->spec();
  const std::optional<Plan> gross = PlanGrossSum(plan);
  for (const Window& window : windows) {
    BF_ASSIGN_OR_RETURN(std::vector<Word> words, fetch(window, plan));
    const std::span<Word> cells = RoundCells(CellFormat::Reduced(spec.storage), words);
    if (gross) {
      BF_RETURN_IF_ERROR(ClampRemainder(spec, cells, [&] { return fetch(window, *gross); }));
    }
    builder.SetCells({{&window.cells, 1}, cells});
  }
  return std::move(builder).Finish();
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
  if (histograms.empty() ||
      histograms.size() != StoredTerms(observed).size() + StoredTerms(expected).size()) {
    return Invalid("a sum needs at least one term, and a histogram for each");
  }
  Query query(histograms);
  BF_ASSIGN_OR_RETURN(const std::vector<const Shape*> shapes, query.Shapes());
  BF_ASSIGN_OR_RETURN(const LikelihoodPlan plan, PlanLikelihood(observed, expected, shapes, flow));
  BF_ASSIGN_OR_RETURN(const std::vector<Window> windows,
                      query.Windows(std::array{&plan.observed, &plan.expected}));
  Compensated total;
  for (const Window& window : windows) {
    BF_ASSIGN_OR_RETURN(const auto n, query.SumWindow(plan.observed, window));
    BF_ASSIGN_OR_RETURN(const auto mu, query.SumWindow(plan.expected, window));
    BF_ASSIGN_OR_RETURN(const Compensated part,
                        histograms[0]->backend_->SumNll(*n, *mu, plan.counted, window.cells.first));
    total.Add(part);
  }
  return total.Rounded();
}

}  // namespace binfleet
