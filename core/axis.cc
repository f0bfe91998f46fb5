#include "core/axis.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/limits.h"
#include "core/status.h"

namespace binfleet {
namespace {

Axis Named(AxisKind kind, std::string name) {
  Axis axis;
  axis.kind = kind;
  axis.name = std::move(name);
  return axis;
}

template <typename T>
Axis Category(AxisKind kind, std::string name, const std::vector<T>& labels, bool growth) {
  Axis axis = Named(kind, std::move(name));
  axis.labels.assign(labels.begin(), labels.end());
  axis.growth = growth;
  axis.underflow = false;
  axis.overflow = !growth;
  return axis;
}

double Forward(const Axis& axis, double x) {
  if (axis.transform == Transform::kLog) return std::log(x);
  if (axis.transform == Transform::kSqrt) return std::sqrt(x);
  return axis.transform == Transform::kPow ? std::pow(x, axis.power) : x;
}

double Inverse(const Axis& axis, double y) {
  if (axis.transform == Transform::kLog) return std::exp(y);
  if (axis.transform == Transform::kSqrt) return y * y;
  return axis.transform == Transform::kPow ? std::pow(y, 1.0 / axis.power) : y;
}

// Appends the steps in (low.from, high.from], over which the index must be monotonic.
template <typename StepAt>
void Bisect(const StepAt& step_at, Step low, Step high, std::vector<Step>& steps) {
  if (low.index == high.index) return;
  if (low.from + 1 == high.from) {
    steps.push_back(high);
    return;
  }
  const Step middle = step_at(std::midpoint(low.from, high.from));
  Bisect(step_at, low, middle, steps);
  Bisect(step_at, middle, high, steps);
}

std::vector<Step> FindThresholds(const Axis& axis) {
  const double min = Forward(axis, axis.start);
  const Binner binner = {
      .overflow = true, .bins = axis.bins, .min = min, .delta = Forward(axis, axis.stop) - min};
  const auto step_at = [&](int64_t key) {
    return Step{key, binner.RegularIndex(Forward(axis, FromOrderedKey(key)))};
  };
  // Every transform is monotonic, or NaN throughout, between these points.
  using Limits = std::numeric_limits<double>;
  Step last = step_at(OrderedKey(-Limits::infinity()));
  std::vector<Step> steps = {last};
  for (const double x : {-Limits::max(), -Limits::denorm_min(), -0.0, 0.0, Limits::infinity()}) {
    const Step next = step_at(OrderedKey(x));
    Bisect(step_at, last, next, steps);
    last = next;
  }
  return steps;
}

absl::Status CheckBins(int64_t bins, int64_t limit) {
  if (bins < 1) return Invalid("needs at least one bin");
  if (bins > limit) return Invalid("has ", bins, " bins; the limit for its kind is ", limit);
  return absl::OkStatus();
}

absl::Status NormalizeRegular(Axis& axis) {
  const bool transformed = axis.transform != Transform::kNone;
  BF_RETURN_IF_ERROR(CheckBins(axis.bins, transformed ? kMaxListedBins : kMaxAxisBins));
  if (axis.transform != Transform::kPow) axis.power = 0;
  const double min = Forward(axis, axis.start);
  const double delta = Forward(axis, axis.stop) - min;
  if (!std::isfinite(min) || !std::isfinite(delta) || delta == 0) {
    return Invalid("start (", axis.start, ") and stop (", axis.stop, ") must be finite and differ",
                   transformed ? " after the transform" : "");
  }
  if (!transformed) {
    axis.thresholds.clear();
    return absl::OkStatus();
  }
  if (axis.circular || !axis.underflow || !axis.overflow) {
    return Invalid("a transformed axis has both flow bins and is not circular");
  }
  if (axis.thresholds.empty()) axis.thresholds = FindThresholds(axis);
  const auto stray = [&](const Step& step) { return step.index < -1 || step.index > axis.bins; };
  if (std::ranges::any_of(axis.thresholds, stray)) return Invalid("a threshold names no bin");
  if (!std::ranges::is_sorted(axis.thresholds, {}, &Step::from)) {
    return Invalid("the thresholds must ascend");
  }
  return absl::OkStatus();
}

absl::Status CheckEdges(const Axis& axis) {
  BF_RETURN_IF_ERROR(CheckBins(axis.size(), kMaxListedBins));
  for (size_t i = 1; i < axis.edges.size(); ++i) {
    if (!(axis.edges[i - 1] < axis.edges[i])) {
      return Invalid("edges must be strictly ascending, but ", axis.edges[i - 1],
                     " is followed by ", axis.edges[i]);
    }
  }
  if (axis.circular && !std::isfinite(axis.edges.back() - axis.edges.front())) {
    return Invalid("the edges of a circular axis must be finite");
  }
  return absl::OkStatus();
}

absl::Status CheckIntegerRange(const Axis& axis) {
  int64_t bins = 0;
  if (axis.integer_stop <= axis.integer_start) return Invalid("stop must be above start");
  if (__builtin_sub_overflow(axis.integer_stop, axis.integer_start, &bins)) bins = INT64_MAX;
  return CheckBins(bins, kMaxAxisBins);
}

// Derives the ends from the booked ones, so that the two cannot disagree.
absl::Status NormalizeGrowingRange(Axis& axis) {
  const bool regular = axis.kind == AxisKind::kRegular;
  if (axis.circular || axis.transform != Transform::kNone) {
    return Invalid("a growing axis is neither circular nor transformed");
  }
  if (regular && !(axis.underflow && axis.overflow)) {
    return Invalid("a growing regular axis has both flow bins, for infinities and NaN");
  }
  if (!regular) axis.underflow = axis.overflow = false;
  BF_RETURN_IF_ERROR(regular ? NormalizeRegular(axis) : CheckIntegerRange(axis));
  const Axis::Grown grown = axis.grown;
  if (grown.below < 0 || grown.above < 0 || grown.below >= axis.size() - grown.above) {
    return Invalid("it cannot have gained ", grown.below, " and ", grown.above, " of its bins");
  }
  BF_RETURN_IF_ERROR(CheckBins(axis.size(), (axis.has_grown() ? 2 : 1) * kMaxGrowingBins));
  axis = axis.AsBooked();
  if (regular) {
    BF_RETURN_IF_ERROR(NormalizeRegular(axis));
    const double width = std::abs(axis.BookedWidth());
    if (!std::isnormal(width) || !std::isfinite(std::abs(axis.start) + 0x1p33 * width)) {
      return Invalid("bins of width ", width, " cannot grow");
    }
  }
  axis.GrowTo(-grown.below, grown.below + axis.size() + grown.above);
  return absl::OkStatus();
}

absl::Status CheckLabels(const Axis& axis) {
  if (axis.size() > 0 || !(axis.growth || axis.overflow)) {
    BF_RETURN_IF_ERROR(CheckBins(axis.size(), axis.growth ? kMaxBlocks : kMaxListedBins));
  }
  for (const Label& label : axis.labels) {
    const auto* text = std::get_if<std::string>(&label);
    if ((text != nullptr) != (axis.kind == AxisKind::kStrCategory)) {
      return Invalid("label '", LabelText(label), "' is of the wrong type");
    }
    if (text != nullptr) BF_RETURN_IF_ERROR(CheckText("a label", *text));
  }
  return absl::OkStatus();
}

bool SameBins(const Axis& a, const Axis& b) {
  const auto bins = [](const Axis& axis) {
    return std::tie(axis.bins, axis.edges, axis.integer_start, axis.integer_stop, axis.labels);
  };
  return bins(a) == bins(b) && (a.kind != AxisKind::kRegular || SameEnds(a, b));
}

}  // namespace

Axis Axis::Regular(std::string name, int64_t bins, double start, double stop) {
  Axis axis = Named(AxisKind::kRegular, std::move(name));
  axis.bins = bins;
  axis.start = start;
  axis.stop = stop;
  return axis;
}

Axis Axis::Variable(std::string name, std::vector<double> edges) {
  Axis axis = Named(AxisKind::kVariable, std::move(name));
  axis.edges = std::move(edges);
  return axis;
}

Axis Axis::Integer(std::string name, int64_t start, int64_t stop) {
  Axis axis = Named(AxisKind::kInteger, std::move(name));
  axis.integer_start = start;
  axis.integer_stop = stop;
  return axis;
}

Axis Axis::Boolean(std::string name) {
  Axis axis = Named(AxisKind::kBoolean, std::move(name));
  axis.underflow = axis.overflow = false;
  return axis;
}

Axis Axis::IntCategory(std::string name, const std::vector<int64_t>& labels, bool growth) {
  return Category(AxisKind::kIntCategory, std::move(name), labels, growth);
}

Axis Axis::StrCategory(std::string name, const std::vector<std::string>& labels, bool growth) {
  return Category(AxisKind::kStrCategory, std::move(name), labels, growth);
}

absl::Status Axis::Normalize() {
  BF_RETURN_IF_ERROR(CheckText("the name", name));
  // UHI keeps these two among the metadata, so a snapshot would come back with other names.
  if (metadata.contains("name") || metadata.contains("label")) {
    return Invalid("'name' and 'label' are an axis's own fields, and no keys for its metadata");
  }
  if (growth && (kind == AxisKind::kVariable || kind == AxisKind::kBoolean)) {
    return Invalid("only regular, integer and category axes grow");
  }
  if (!grows_range()) grown = {};
  if (nanflow && !is_continuous()) return Invalid("nanflow needs a regular or variable axis");
  if (grows_range()) return NormalizeGrowingRange(*this);
  if (circular && kind >= AxisKind::kBoolean) return Invalid("this kind cannot be circular");
  if (circular || kind >= AxisKind::kBoolean) underflow = false;
  if (circular) overflow = is_continuous();
  if (growth || kind == AxisKind::kBoolean) overflow = false;
  switch (kind) {
    case AxisKind::kRegular:
      return NormalizeRegular(*this);
    case AxisKind::kVariable:
      return CheckEdges(*this);
    case AxisKind::kInteger:
      return CheckIntegerRange(*this);
    case AxisKind::kBoolean:
      return absl::OkStatus();
    default:
      return CheckLabels(*this);
  }
}

int64_t Axis::size() const {
  switch (kind) {
    case AxisKind::kRegular:
      return bins;
    case AxisKind::kVariable:
      return std::ssize(edges) - 1;
    case AxisKind::kInteger:
      return integer_stop - integer_start;
    case AxisKind::kBoolean:
      return 2;
    default:
      return std::ssize(labels);
  }
}

uint64_t Axis::extent() const {
  return Binner{.underflow = underflow, .overflow = overflow, .nanflow = nanflow, .bins = size()}
      .extent();
}

bool Axis::BinsLike(const Axis& other) const {
  const auto options = [](const Axis& a) {
    return std::tie(a.kind, a.name, a.underflow, a.overflow, a.circular, a.growth, a.nanflow,
                    a.transform, a.power);
  };
  if (options(*this) != options(other)) return false;
  if (!growth) return SameBins(*this, other);
  return is_category() || FindOffset(*this, other).has_value();
}

bool Axis::HasBinsOf(const Axis& other) const { return BinsLike(other) && SameBins(*this, other); }

double Axis::Edge(int64_t i) const {
  if (kind == AxisKind::kVariable) return edges[i];
  if (kind != AxisKind::kRegular) return static_cast<double>(integer_start + i);
  const double min = Forward(*this, has_grown() ? grown.booked_start : start);
  const double delta = Forward(*this, has_grown() ? grown.booked_stop : stop) - min;
  const auto booked_bins = static_cast<double>(bins - grown.below - grown.above);
  const auto index = static_cast<double>(i - grown.below);
  if (growth && (index < 0 || index > booked_bins)) return min + index * BookedWidth();
  const double t = index / booked_bins;
  return Inverse(*this, (1 - t) * min + t * (min + delta));
}

void Axis::GrowTo(int64_t first, int64_t count) {
  const int64_t below = std::max<int64_t>(-first, 0);
  const int64_t above = std::max<int64_t>(first + count - size(), 0);
  if (below == 0 && above == 0) return;
  if (kind == AxisKind::kRegular && !has_grown()) grown = {0, 0, start, stop};
  grown.below += below;
  grown.above += above;
  if (kind == AxisKind::kInteger) {
    integer_start -= below;
    integer_stop += above;
    return;
  }
  bins += below + above;
  if (below > 0) start = Edge(0);
  if (above > 0) stop = Edge(bins);
}

Axis Axis::AsBooked() const {
  Axis booked = *this;
  booked.grown = {};
  if (kind == AxisKind::kInteger) {
    booked.integer_start += grown.below;
    booked.integer_stop -= grown.above;
  } else if (has_grown()) {
    booked.bins -= grown.below + grown.above;
    booked.start = grown.booked_start;
    booked.stop = grown.booked_stop;
  }
  return booked;
}

double Axis::BookedWidth() const {
  const double delta = has_grown() ? grown.booked_stop - grown.booked_start : stop - start;
  return delta / static_cast<double>(bins - grown.below - grown.above);
}

std::optional<int64_t> FindOffset(const Axis& a, const Axis& b) {
  constexpr int64_t kMaxOffset = 2 * kMaxGrowingBins;
  if (a.kind == AxisKind::kInteger) {
    int64_t offset = 0;
    const bool wraps = __builtin_sub_overflow(b.integer_start, a.integer_start, &offset);
    if (wraps || offset < -kMaxOffset || offset > kMaxOffset) return std::nullopt;
    return offset;
  }
  const auto booking = [](const Axis& axis) {
    const Axis booked = axis.AsBooked();
    return std::tuple(booked.bins, booked.start, booked.stop);
  };
  if (booking(a) == booking(b)) return a.grown.below - b.grown.below;
  const double width = a.BookedWidth();
  const double first = (b.start - a.start) / width;
  const double end = (b.stop - a.start) / width;
  const double offset = std::round(first);
  // The error of the width adds up over the bins, and follows the magnitude of the booked ends.
  const double last_bit = 0x1p-50 * std::max(std::abs(b.start / width), std::abs(b.stop / width));
  const double lengths =
      std::max(std::abs(first), std::abs(end)) / static_cast<double>(std::get<0>(booking(a)));
  const double tolerance = std::min(1e-6 + last_bit * (1 + lengths), 1e-2);
  if (std::abs(offset) <= kMaxOffset && std::abs(first - offset) <= tolerance &&
      std::abs(end - offset - static_cast<double>(b.bins)) <= tolerance) {
    return static_cast<int64_t>(offset);
  }
  return std::nullopt;
}

bool SameEnds(const Axis& a, const Axis& b) {
  const auto computed_from = [](const Axis& x, const Axis& y) {
    return x.start == y.Edge(0) && x.stop == y.Edge(y.bins);
  };
  return (a.start == b.start && a.stop == b.stop) || computed_from(a, b) || computed_from(b, a);
}

std::string AxisName(const std::string& name, size_t position) {
  if (name.empty() || !CheckText("", name).ok()) return absl::StrCat("axis ", position);
  return absl::StrCat("axis '", name, "'");
}

}  // namespace binfleet
