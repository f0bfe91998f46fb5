#include "core/plan.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <list>
#include <map>
#include <utility>

#include "core/axis_view.h"
#include "core/growing_bins.h"
#include "core/limits.h"
#include "core/numbering.h"
#include "core/operation_plan.h"
#include "core/reproducible.h"
#include "core/status.h"
#include "core/term_views.h"
#include "core/variance.h"

namespace binfleet {
namespace {

absl::StatusOr<Plan> PlanOperand(std::span<const Term> terms, std::span<const Shape* const> sources,
                                 size_t first);

// The source of each term of one sum: a histogram, or the result of an operation.
struct SourcesOfSum {
  static absl::StatusOr<SourcesOfSum> Find(std::span<const Term> terms,
                                           std::span<const Shape* const> stored, size_t next) {
    if (terms.empty()) return Invalid("a sum needs at least one term");
    SourcesOfSum sources;
    for (const Term& term : terms) {
      PlannedTerm& planned = sources.terms.emplace_back();
      if (term.selection.operation == nullptr) {
        sources.shapes.push_back(stored[planned.stored = next++]);
        continue;
      }
      BF_ASSIGN_OR_RETURN(PlannedOperation operation,
                          PlanOperation(*term.selection.operation, stored, next, PlanOperand));
      planned.computed = std::move(operation.cells);
      sources.shapes.push_back(&sources.results.emplace_back(std::move(operation.result)));
      next += StoredTerms({&term, 1}).size();
    }
    return sources;
  }

  std::vector<const Shape*> shapes;
  std::vector<PlannedTerm> terms;  // The Planner gives them their projections and factors.
  std::list<Shape> results;
};

absl::Status CheckSize(std::span<const Term> terms, int depth, size_t& count) {
  if (depth > kMaxOperationDepth) {
    return Invalid("operations are nested at most ", kMaxOperationDepth, " deep");
  }
  count += terms.size();
  if (count > kMaxTerms) return Invalid("a sum has at most ", kMaxTerms, " terms");
  for (const Term& term : terms) {
    if (term.selection.operation == nullptr) continue;
    for (const Terms& operand : term.selection.operation->operands) {
      BF_RETURN_IF_ERROR(CheckSize(operand, depth + 1, count));
    }
  }
  return absl::OkStatus();
}

// Numbers the cells of one result, for any number of selections that agree on its axes.
class Planner {
 public:
  // What becomes of the flow bins of the result.
  enum class Flow : uint8_t {
    kKeep,
    kFoldNan,
    kDropGrowing,  // Those of growing axes are left out.
  };

  explicit Planner(Flow flow = Flow::kKeep) : flow_(flow) {}

  absl::Status Add(std::span<const Term> terms, SourcesOfSum& sources) {
    const auto plan = [&](size_t i, std::vector<AxisView> views) -> absl::Status {
      const Shape& source = *sources.shapes[i];
      PlannedTerm& planned = sources.terms[i];
      BF_ASSIGN_OR_RETURN(planned.projection, Project(terms[i].selection, source, views));
      const double factor = terms[i].factor;
      weighted_ = weighted_ || source.weighted || factor != 1 || planned.projection.has_factors();
      sorted_ = sorted_ && source.layout->spec().reproducible;
      stored_cells_ += source.stored_cells;
      has_partial_cells_ = has_partial_cells_ || source.has_partial_cells;
      const double sign = terms[i].remove ? -1 : 1;
      planned.factors = {sign * factor, sign * factor * factor};
      return absl::OkStatus();
    };
    std::vector<const Layout*> layouts;
    layouts.reserve(terms.size());
    for (const Shape* source : sources.shapes) layouts.push_back(source->layout.get());
    return ViewTerms(terms, layouts, plan);
  }

  absl::StatusOr<Shape> Result(Storage storage, double max_weight = 0) const {
    Spec spec = first_->spec();
    spec.storage = storage;
    spec.reproducible = sorted_ && storage == Storage::kInt64;  // The fixed ones always are.
    spec.max_weight = max_weight;
    if (weighted_) NoteWeighted(spec);
    for (size_t i = 0; i < labels_.size(); ++i) {
      Axis& axis = spec.axes[first_->growing_axes()[i]];
      if (axis.grows_range()) axis = ranges_.at(i);
      std::vector<Label>& labels = axis.labels;
      // A selection may have chosen the order, unless later terms brought more labels.
      const bool united = labels_[i].size() > labels.size();
      labels = labels_[i].keys();
      if (sorted_ && united) std::ranges::sort(labels);
    }
    BF_ASSIGN_OR_RETURN(auto layout, Layout::Create(std::move(spec)));
    return Shape{.layout = std::move(layout),
                 .blocks = blocks_.keys(),
                 .weighted = weighted_,
                 .stored_cells = stored_cells_,
                 .has_partial_cells = has_partial_cells_};
  }

 private:
  absl::StatusOr<Projection> Project(const Selection& selection, const Shape& source,
                                     std::vector<AxisView>& views) {
    const Layout& layout = *source.layout;
    Spec spec = {.metadata = layout.spec().metadata};
    for (AxisView& view : views) {
      if (flow_ == Flow::kFoldNan) view.FoldNan();
      if (!view.removed()) spec.axes.push_back(view.axis());
    }
    BF_RETURN_IF_ERROR(Unite(std::move(spec), ResultOrder(selection)));

    Projection projection;
    std::vector<uint64_t> strides(views.size());
    size_t next = 0;
    for (size_t axis = 0; axis < views.size(); ++axis) {
      const Axis& own = layout.axes()[axis];
      if (!views[axis].removed() && !views[axis].axis().growth) {
        if (own.growth) projection.placed_axes.push_back(next);
        strides[axis] = first_->binners()[next++].stride;
      }
      if (!own.growth) projection.axes.push_back({own.extent(), strides[axis], views[axis].bins()});
    }
    PlaceBlocks(source, views, strides, projection);
    if (blocks_.size() > first_->max_blocks()) {
      return Invalid("the result has more label combinations than ", first_->max_blocks());
    }
    return projection;
  }

  absl::Status Unite(Spec spec, std::vector<size_t> order) {
    if (first_ == nullptr) {
      BF_ASSIGN_OR_RETURN(first_, Layout::Create(std::move(spec)));
      order_ = std::move(order);
      for (const size_t axis : first_->growing_axes()) {
        const Axis& own = first_->axes()[axis];
        if (own.grows_range()) ranges_.emplace(labels_.size(), own);
        labels_.emplace_back(own.labels);
      }
      if (!first_->grows()) blocks_.Number({});
      return absl::OkStatus();
    }
    if (spec.axes.size() != first_->axes().size()) {
      return Invalid("the operands have ", first_->axes().size(), " and ", spec.axes.size(),
                     " axes");
    }
    if (order != order_) return Invalid("the operands have their axes in different orders");
    for (size_t axis = 0; axis < spec.axes.size(); ++axis) {
      if (first_->axes()[axis].BinsLike(spec.axes[axis])) continue;
      return Invalid("the operands differ in ", first_->DescribeAxis(axis));
    }
    for (size_t i = 0; i < labels_.size(); ++i) {
      for (const Label& label : spec.axes[first_->growing_axes()[i]].labels) {
        labels_[i].Number(label);
      }
    }
    for (auto& [i, range] : ranges_) UniteBins(range, spec.axes[first_->growing_axes()[i]]);
    return absl::OkStatus();
  }

  // `strides` are those in the result of the source's axes, where they are fixed there.
  void PlaceBlocks(const Shape& source, const std::vector<AxisView>& views,
                   std::span<const uint64_t> strides, Projection& projection) {
    const std::vector<size_t>& growing = source.layout->growing_axes();
    std::vector<BinFinder> bins;
    std::vector<Relabeler> relabelers;  // For each growing axis of the result.
    bins.reserve(growing.size());
    bool has_factors = false;
    for (const size_t axis : growing) {
      bins.emplace_back(source.layout->axes()[axis]);
      has_factors = has_factors || HasFactors(views[axis].bins());
      if (views[axis].removed() || !views[axis].axis().growth) continue;
      const Axis& united = first_->axes()[first_->growing_axes()[relabelers.size()]];
      relabelers.emplace_back(united, views[axis].axis());
    }
    for (const BlockLabels& labels : source.blocks) {
      BlockLabels remaining;
      bool dropped = false;
      double factor = 1;
      uint64_t offset = 0;
      for (size_t i = 0; i < labels.size() && !dropped; ++i) {
        const AxisView& view = views[growing[i]];
        const uint64_t bin = bins[i].Find(labels[i]).value_or(0);
        const Segment* segment = FindSegment(view.bins().data(), view.bins().size(), bin);
        const uint64_t target = MapBin(segment, 1, bin);
        factor *= segment->factor;
        dropped = target == kDropped;
        if (dropped || view.removed()) continue;
        const Axis& axis = view.axis();
        if (axis.growth) {
          remaining.push_back(relabelers[remaining.size()](BinLabel(axis, target)));
          dropped = flow_ == Flow::kDropGrowing && axis.underflow &&
                    (target == 0 || target > static_cast<uint64_t>(axis.size()));
        } else {
          offset += target * strides[growing[i]];
        }
      }
      projection.bases.push_back(
          dropped ? kDropped : blocks_.Number(remaining) * first_->cells_per_block() + offset);
      if (has_factors) projection.block_factors.push_back(factor);
    }
  }

  const Flow flow_;
  std::shared_ptr<const Layout> first_;
  std::vector<size_t> order_;
  bool weighted_ = false;
  bool sorted_ = true;
  bool has_partial_cells_ = false;
  uint64_t stored_cells_ = 0;
  std::vector<Numbering<Label>> labels_;  // For each growing axis.
  std::map<size_t, Axis> ranges_;         // By position among those.
  Numbering<BlockLabels> blocks_;
};

// Whether the terms are fixed sums on one grid, which are only added and subtracted.
bool StaysFixed(const SourcesOfSum& sources) {
  const Spec& first = sources.shapes[0]->layout->spec();
  for (size_t i = 0; i < sources.terms.size(); ++i) {
    const Spec& spec = sources.shapes[i]->layout->spec();
    const PlannedTerm& term = sources.terms[i];
    if (!IsFixed(spec.storage) || spec.storage != first.storage ||
        WeightScale(spec) != WeightScale(first) || std::abs(term.factors.value) != 1 ||
        term.projection.has_factors()) {
      return false;
    }
  }
  return true;
}

// Fixed cells hold scaled weights, so on the way to floating point their factors undo the scale.
void Unscale(SourcesOfSum& sources) {
  for (size_t i = 0; i < sources.terms.size(); ++i) {
    if (!IsFixed(sources.shapes[i]->layout->storage())) continue;
    const double scale = WeightScale(sources.shapes[i]->layout->spec());
    sources.terms[i].factors.value /= scale;
    sources.terms[i].factors.variance /= scale * scale;
  }
}

absl::StatusOr<Storage> StorageOfSum(std::span<const Term> terms, const SourcesOfSum& sources,
                                     bool fixed) {
  const auto is_plain = [](Storage storage) { return CellWords(storage) == 1; };
  Storage result = RoundedStorage(sources.shapes[0]->layout->storage());
  long double magnitude = 0;  // Its 64 bits hold every int64.
  for (size_t i = 0; i < terms.size(); ++i) {
    const Shape& source = *sources.shapes[i];
    const Storage storage = RoundedStorage(source.layout->storage());
    const double factor = terms[i].factor;
    const bool scales_bins = sources.terms[i].projection.has_factors();
    if (!std::isfinite(factor)) return Invalid("a factor must be finite, not ", factor);
    if (storage != result && !(is_plain(storage) && is_plain(result))) {
      return Invalid("cannot add ", StorageName(storage), " to ", StorageName(result), " storage");
    }
    if (IsMean(storage) && (factor != 1 || terms[i].remove || scales_bins)) {
      return Invalid("means can be added, but not scaled or subtracted");
    }
    if (is_plain(result) && (storage != result || factor != std::trunc(factor) || scales_bins)) {
      result = Storage::kDouble;
    }
    magnitude +=
        std::abs(factor) * static_cast<long double>(std::max<uint64_t>(source.magnitude, 1));
  }
  if (result == Storage::kInt64 && magnitude > kMaxMagnitude) {
    return Invalid("the int64 cells of the sum could pass 2^63");
  }
  if (fixed && magnitude > kMaxMagnitude) {
    return Invalid("the reproducible cells of the sum could pass 2^35 times max_weight");
  }
  return fixed ? sources.shapes[0]->layout->storage() : result;
}

absl::StatusOr<Plan> FinishPlan(const Planner& planner, std::span<const Term> terms,
                                SourcesOfSum sources, bool fixed = false) {
  Plan plan;
  BF_ASSIGN_OR_RETURN(plan.storage, StorageOfSum(terms, sources, fixed));
  double max_weight = 0;
  for (const Shape* source : sources.shapes) {
    if (fixed) max_weight = std::max(max_weight, source->layout->spec().max_weight);
  }
  BF_ASSIGN_OR_RETURN(plan.result, planner.Result(plan.storage, max_weight));
  if (!fixed) Unscale(sources);
  plan.terms = std::move(sources.terms);
  return plan;
}

absl::StatusOr<SourcesOfSum> AddSum(Planner& planner, std::span<const Term> terms,
                                    std::span<const Shape* const> stored, size_t first = 0) {
  size_t count = 0;
  BF_RETURN_IF_ERROR(CheckSize(terms, 0, count));
  BF_ASSIGN_OR_RETURN(SourcesOfSum sources, SourcesOfSum::Find(terms, stored, first));
  BF_RETURN_IF_ERROR(planner.Add(terms, sources));
  return sources;
}

absl::StatusOr<Plan> PlanOperand(std::span<const Term> terms, std::span<const Shape* const> sources,
                                 size_t first) {
  Planner planner(Planner::Flow::kFoldNan);
  BF_ASSIGN_OR_RETURN(SourcesOfSum own, AddSum(planner, terms, sources, first));
  return FinishPlan(planner, terms, std::move(own));
}

}  // namespace

absl::StatusOr<Plan> PlanSum(std::span<const Term> terms, std::span<const Shape* const> sources) {
  Planner planner;
  BF_ASSIGN_OR_RETURN(SourcesOfSum own, AddSum(planner, terms, sources));
  const bool fixed = StaysFixed(own);
  return FinishPlan(planner, terms, std::move(own), fixed);
}

absl::StatusOr<LikelihoodPlan> PlanLikelihood(std::span<const Term> observed,
                                              std::span<const Term> expected,
                                              std::span<const Shape* const> sources, bool flow) {
  Planner planner(flow ? Planner::Flow::kFoldNan : Planner::Flow::kDropGrowing);
  BF_ASSIGN_OR_RETURN(SourcesOfSum of_observed, AddSum(planner, observed, sources));
  BF_ASSIGN_OR_RETURN(SourcesOfSum of_expected,
                      AddSum(planner, expected, sources, StoredTerms(observed).size()));
  LikelihoodPlan plan;
  BF_ASSIGN_OR_RETURN(plan.observed, FinishPlan(planner, observed, std::move(of_observed)));
  BF_ASSIGN_OR_RETURN(plan.expected, FinishPlan(planner, expected, std::move(of_expected)));
  if (IsMean(plan.observed.storage) || IsMean(plan.expected.storage)) {
    return Invalid("a Poisson likelihood needs counts or sums of weights, not means");
  }
  for (const Binner& axis : plan.observed.result.layout->binners()) {
    const uint64_t begin = axis.underflow ? 1 : 0;
    if (!flow) plan.counted.push_back({axis.extent(), begin, begin + axis.bins});
  }
  return plan;
}

Spec InOrder(Spec spec, std::span<const size_t> order) {
  if (order.empty()) return spec;
  std::vector<Axis> axes = std::exchange(spec.axes, {});
  for (const size_t axis : order) spec.axes.push_back(std::move(axes[axis]));
  return spec;
}

absl::StatusOr<Spec> ResultSpec(const Terms& terms, const std::vector<Spec>& specs) {
  std::vector<Shape> shapes(StoredTerms(terms).size());
  std::vector<const Shape*> sources;
  for (size_t i = 0; i < shapes.size(); ++i) {
    BF_ASSIGN_OR_RETURN(shapes[i].layout, Layout::Create(specs.at(i)));
    sources.push_back(&shapes[i]);
  }
  BF_ASSIGN_OR_RETURN(const Plan plan, PlanSum(terms, sources));
  return InOrder(plan.result.layout->spec(), ResultOrder(terms));
}

}  // namespace binfleet
