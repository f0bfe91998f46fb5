// The reads of LocalHistogram.
#include <array>
#include <deque>
#include <vector>

#include "client/local/local_histogram.h"
#include "core/plan.h"
#include "core/remainder.h"
#include "core/status.h"
#include "core/windows.h"
#include "kernels/sum_terms.h"

namespace binfleet {

// The operands of one read, as plans and windows need them.
class LocalHistogram::Query {
 public:
  absl::StatusOr<Terms> Take(std::span<const Operand> operands) {
    Terms terms;
    for (const auto& [histogram, term] : operands) {
      if (!histograms_.empty() && histogram->backend_ != &backend()) {
        return Invalid("the histograms are on different devices");
      }
      Shape& shape = kept_shapes_.emplace_back();
      BF_ASSIGN_OR_RETURN(shape.layout, Layout::Create(histogram->spec()));
      shape.blocks = histogram->blocks_.keys();
      shape.magnitude = histogram->magnitude_;
      shape.weighted = histogram->weighted_;
      shapes_.push_back(&shape);
      histograms_.push_back(histogram);
      terms.push_back(term);
    }
    return terms;
  }

  const std::vector<const Shape*>& shapes() const { return shapes_; }
  Backend& backend() const { return *histograms_[0]->backend_; }

  // The plans' terms are the operands, in the order in which they were taken.
  absl::StatusOr<std::vector<Window>> Windows(std::span<const Plan* const> plans) {
    std::vector<TileSource> sources;
    for (const Plan* plan : plans) {
      for (const PlannedTerm& term : plan->terms) {
        const LocalHistogram& histogram = *histograms_[planned_.size()];
        sources.push_back({&term.projection, histogram.layout_->tile_shift(), &histogram.tiles_});
        planned_.emplace_back(plan, &term - plan->terms.data());
      }
    }
    return SplitIntoWindows(sources, plans[0]->result.cells());
  }

  // `factors`, if any, is a copy of the plan with other factors.
  absl::StatusOr<std::unique_ptr<Scratch>> Sum(const Plan& plan, const Window& window,
                                               const Plan* factors = nullptr) const {
    std::vector<StoredTerm> terms;
    for (const auto& [source, tiles] : window.sources) {
      const auto& [owner, position] = planned_[source];
      if (owner != &plan) continue;
      const PlannedTerm& term = (factors != nullptr ? factors : owner)->terms[position];
      terms.push_back({histograms_[source]->store_.get(), &term.projection, tiles, term.factors});
    }
    return SumTerms(backend(), plan.result.layout->storage(), terms, window.cells);
  }

 private:
  std::vector<const LocalHistogram*> histograms_;
  std::deque<Shape> kept_shapes_;
  std::vector<const Shape*> shapes_;
  std::vector<std::pair<const Plan*, size_t>> planned_;  // With the term's position.
};

absl::StatusOr<Histogram> LocalHistogram::Read(const Selection& selection) const {
  return ReadSum(std::array{Operand{this, {selection}}});
}

absl::StatusOr<Histogram> LocalHistogram::ReadSum(std::span<const Operand> operands) {
  Query query;
  BF_ASSIGN_OR_RETURN(const Terms terms, query.Take(operands));
  BF_ASSIGN_OR_RETURN(const Plan plan, PlanSum(terms, query.shapes()));
  BF_ASSIGN_OR_RETURN(
      HistogramBuilder builder,
      HistogramBuilder::Create(plan.result.layout, ResultOrder(terms[0].selection)));
  BF_RETURN_IF_ERROR(builder.AddBlocks(plan.result.blocks));
  BF_ASSIGN_OR_RETURN(const std::vector<Window> windows, query.Windows(std::array{&plan}));
  const auto fetch = [&](const Window& window,
                         const Plan& factors) -> absl::StatusOr<std::vector<Word>> {
    BF_ASSIGN_OR_RETURN(const std::unique_ptr<Scratch> sum, query.Sum(plan, window, &factors));
    std::vector<Word> words(sum->words());
    BF_RETURN_IF_ERROR(sum->Read(0, words));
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
  Query query;
  BF_ASSIGN_OR_RETURN(const Terms observed_terms, query.Take(observed));
  BF_ASSIGN_OR_RETURN(const Terms expected_terms, query.Take(expected));
  BF_ASSIGN_OR_RETURN(const LikelihoodPlan plan,
                      PlanLikelihood(observed_terms, expected_terms, query.shapes(), flow));
  BF_ASSIGN_OR_RETURN(const std::vector<Window> windows,
                      query.Windows(std::array{&plan.observed, &plan.expected}));
  Compensated total;
  for (const Window& window : windows) {
    BF_ASSIGN_OR_RETURN(const auto n, query.Sum(plan.observed, window));
    BF_ASSIGN_OR_RETURN(const auto mu, query.Sum(plan.expected, window));
    BF_ASSIGN_OR_RETURN(const Compensated part,
                        query.backend().SumNll(*n, *mu, plan.counted, window.cells.first));
    total.Add(part);
  }
  return total.Rounded();
}

}  // namespace binfleet
