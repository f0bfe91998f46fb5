#include "core/plan.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/axis_view.h"
#include "core/limits.h"
#include "core/numbering.h"
#include "core/reproducible.h"
#include "core/status.h"
#include "core/term_views.h"
#include "core/variance.h"

namespace binfleet {
namespace {

// Numbers the cells of one result, for any number of selections that agree on its axes.
class Planner {
 public:
  explicit Planner(bool fold_nan = false) : fold_nan_(fold_nan) {}

  absl::StatusOr<std::vector<PlannedTerm>> Add(std::span<const Term> terms,
                                               std::span<const Shape* const> sources) {
    if (terms.empty()) return Invalid("a sum needs at least one term");
    if (terms.size() > kMaxTerms) return Invalid("a sum has at most ", kMaxTerms, " terms");
    std::vector<PlannedTerm> planned;
    const auto plan = [&](size_t i, std::vector<AxisView> views) -> absl::Status {
      BF_ASSIGN_OR_RETURN(Projection projection, Project(terms[i].selection, *sources[i], views));
      const double factor = terms[i].factor;
      weighted_ = weighted_ || sources[i]->weighted || factor != 1;
      sorted_ = sorted_ && sources[i]->layout->spec().reproducible;
      const double sign = terms[i].remove ? -1 : 1;
      planned.push_back({std::move(projection), {sign * factor, sign * factor * factor}});
      return absl::OkStatus();
    };
    std::vector<const Layout*> layouts;
    layouts.reserve(sources.size());
    for (const Shape* source : sources) layouts.push_back(source->layout.get());
    BF_RETURN_IF_ERROR(ViewTerms(terms, layouts, plan));
    return planned;
  }

  absl::StatusOr<Shape> Result(Storage storage, double max_weight = 0) const {
    Spec spec = first_->spec();
    spec.storage = storage;
    spec.reproducible = sorted_ && storage == Storage::kInt64;  // The fixed ones always are.
    spec.max_weight = max_weight;
    if (weighted_) NoteWeighted(spec);
    for (size_t i = 0; i < labels_.size(); ++i) {
      std::vector<Label>& labels = spec.axes[first_->growing_axes()[i]].labels;
      // A selection may have chosen the order, unless later terms brought more labels.
      const bool united = labels_[i].size() > labels.size();
      labels = labels_[i].keys();
      if (sorted_ && united) std::ranges::sort(labels);
    }
    BF_ASSIGN_OR_RETURN(auto layout, Layout::Create(std::move(spec)));
    return Shape{std::move(layout), blocks_.keys()};
  }

 private:
  absl::StatusOr<Projection> Project(const Selection& selection, const Shape& source,
                                     std::vector<AxisView>& views) {
    const Layout& layout = *source.layout;
    Spec spec = {.metadata = layout.spec().metadata};
    for (AxisView& view : views) {
      if (fold_nan_) view.FoldNan();
      if (!view.removed()) spec.axes.push_back(view.axis());
    }
    BF_RETURN_IF_ERROR(Unite(std::move(spec), ResultOrder(selection)));

    Projection projection;
    size_t next = 0;
    for (const size_t axis : layout.fixed_axes()) {
      const uint64_t stride = views[axis].removed() ? 0 : first_->binners()[next++].stride;
      projection.axes.push_back({layout.axes()[axis].extent(), stride, views[axis].bins()});
    }
    projection.bases = PlaceBlocks(source, views);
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
        labels_.emplace_back(first_->axes()[axis].labels);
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
      if (spec.axes[axis].BinsLike(first_->axes()[axis])) continue;
      return Invalid("the operands differ in ", first_->DescribeAxis(axis));
    }
    for (size_t i = 0; i < labels_.size(); ++i) {
      for (const Label& label : spec.axes[first_->growing_axes()[i]].labels) {
        labels_[i].Number(label);
      }
    }
    return absl::OkStatus();
  }

  std::vector<uint64_t> PlaceBlocks(const Shape& source, const std::vector<AxisView>& views) {
    const std::vector<size_t>& growing = source.layout->growing_axes();
    std::vector<Numbering<Label>> bins;
    bins.reserve(growing.size());
    for (const size_t axis : growing) bins.emplace_back(source.layout->axes()[axis].labels);
    std::vector<uint64_t> bases;
    for (const BlockLabels& labels : source.blocks) {
      BlockLabels remaining;
      bool dropped = false;
      for (size_t i = 0; i < labels.size(); ++i) {
        const AxisView& view = views[growing[i]];
        const uint64_t bin = bins[i].Number(labels[i]);
        dropped = dropped || MapBin(view.bins().data(), view.bins().size(), bin) == kDropped;
        if (!view.removed()) remaining.push_back(labels[i]);
      }
      bases.push_back(dropped ? kDropped : blocks_.Number(remaining) * first_->cells_per_block());
    }
    return bases;
  }

  const bool fold_nan_;
  std::shared_ptr<const Layout> first_;
  std::vector<size_t> order_;
  bool weighted_ = false;
  bool sorted_ = true;
  std::vector<Numbering<Label>> labels_;
  Numbering<BlockLabels> blocks_;
};

// Whether the terms are fixed sums on one grid, which are only added and subtracted.
bool StaysFixed(std::span<const Term> terms, std::span<const Shape* const> sources) {
  const Spec& first = sources[0]->layout->spec();
  for (size_t i = 0; i < terms.size(); ++i) {
    const Spec& spec = sources[i]->layout->spec();
    if (!IsFixed(spec.storage) || spec.storage != first.storage ||
        WeightScale(spec) != WeightScale(first) || std::abs(terms[i].factor) != 1) {
      return false;
    }
  }
  return true;
}

// Fixed cells hold scaled weights, so on the way to floating point their factors undo the scale.
void Unscale(std::span<PlannedTerm> terms, std::span<const Shape* const> sources) {
  for (size_t i = 0; i < terms.size(); ++i) {
    if (!IsFixed(sources[i]->layout->storage())) continue;
    const double scale = WeightScale(sources[i]->layout->spec());
    terms[i].factors.value /= scale;
    terms[i].factors.variance /= scale * scale;
  }
}

absl::StatusOr<Storage> StorageOfSum(std::span<const Term> terms,
                                     std::span<const Shape* const> sources, bool fixed = false) {
  const auto is_plain = [](Storage storage) { return CellWords(storage) == 1; };
  Storage result = RoundedStorage(sources[0]->layout->storage());
  long double magnitude = 0;  // Its 64 bits hold every int64.
  for (size_t i = 0; i < terms.size(); ++i) {
    const Storage storage = RoundedStorage(sources[i]->layout->storage());
    const double factor = terms[i].factor;
    if (!std::isfinite(factor)) return Invalid("a factor must be finite, not ", factor);
    if (storage != result && !(is_plain(storage) && is_plain(result))) {
      return Invalid("cannot add ", StorageName(storage), " to ", StorageName(result), " storage");
    }
    if (IsMean(storage) && (factor != 1 || terms[i].remove)) {
      return Invalid("means can be added, but not scaled or subtracted");
    }
    if (is_plain(result) && (storage != result || factor != std::trunc(factor))) {
      result = Storage::kDouble;
    }
    magnitude +=
        std::abs(factor) * static_cast<long double>(std::max<uint64_t>(sources[i]->magnitude, 1));
  }
  if (result == Storage::kInt64 && magnitude > kMaxMagnitude) {
    return Invalid("the int64 cells of the sum could pass 2^63");
  }
  if (fixed && magnitude > kMaxMagnitude) {
    return Invalid("the reproducible cells of the sum could pass 2^35 times max_weight");
  }
  return fixed ? sources[0]->layout->storage() : result;
}

}  // namespace

absl::StatusOr<Plan> PlanSum(std::span<const Term> terms, std::span<const Shape* const> sources) {
  Planner planner;
  Plan plan;
  BF_ASSIGN_OR_RETURN(plan.terms, planner.Add(terms, sources));
  const bool fixed = StaysFixed(terms, sources);
  BF_ASSIGN_OR_RETURN(const Storage storage, StorageOfSum(terms, sources, fixed));
  double max_weight = 0;
  for (const Shape* source : sources) {
    if (fixed) max_weight = std::max(max_weight, source->layout->spec().max_weight);
  }
  BF_ASSIGN_OR_RETURN(plan.result, planner.Result(storage, max_weight));
  if (!fixed) Unscale(plan.terms, sources);
  return plan;
}

absl::StatusOr<LikelihoodPlan> PlanLikelihood(std::span<const Term> observed,
                                              std::span<const Term> expected,
                                              std::span<const Shape* const> sources, bool flow) {
  const auto expected_sources = sources.subspan(observed.size());
  Planner planner(/*fold_nan=*/flow);
  LikelihoodPlan plan;
  BF_ASSIGN_OR_RETURN(plan.observed.terms, planner.Add(observed, sources));
  BF_ASSIGN_OR_RETURN(plan.expected.terms, planner.Add(expected, expected_sources));
  BF_ASSIGN_OR_RETURN(const Storage observed_storage, StorageOfSum(observed, sources));
  BF_ASSIGN_OR_RETURN(const Storage expected_storage, StorageOfSum(expected, expected_sources));
  if (IsMean(observed_storage) || IsMean(expected_storage)) {
    return Invalid("a Poisson likelihood needs counts or sums of weights, not means");
  }
  Unscale(plan.observed.terms, sources);
  Unscale(plan.expected.terms, expected_sources);
  BF_ASSIGN_OR_RETURN(plan.observed.result, planner.Result(observed_storage));
  BF_ASSIGN_OR_RETURN(plan.expected.result, planner.Result(expected_storage));
  for (const Binner& axis : plan.observed.result.layout->binners()) {
    const uint64_t begin = axis.underflow ? 1 : 0;
    if (!flow) plan.counted.push_back({axis.extent(), begin, begin + axis.bins});
  }
  return plan;
}

std::vector<size_t> ResultOrder(const Selection& selection) {
  if (!selection.project || std::ranges::is_sorted(*selection.project)) return {};
  const std::vector<size_t>& kept = *selection.project;
  std::vector<size_t> order;
  order.reserve(kept.size());
  for (const size_t axis : kept) {
    order.push_back(std::ranges::count_if(kept, [axis](size_t other) { return other < axis; }));
  }
  return order;
}

std::vector<size_t> ResultOrder(const Terms& terms) {
  return terms.empty() ? std::vector<size_t>() : ResultOrder(terms[0].selection);
}

Spec InOrder(Spec spec, std::span<const size_t> order) {
  if (order.empty()) return spec;
  std::vector<Axis> axes = std::exchange(spec.axes, {});
  for (const size_t axis : order) spec.axes.push_back(std::move(axes[axis]));
  return spec;
}

}  // namespace binfleet
