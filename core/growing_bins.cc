#include "core/growing_bins.h"

#include <algorithm>
#include <cmath>

#include "absl/numeric/int128.h"
#include "absl/strings/str_cat.h"
#include "core/limits.h"
#include "core/status.h"

namespace binfleet {
namespace {

bool IsFlowLabel(int64_t label) { return label == kUnderflowLabel || label >= kOverflowLabel; }

// The bins that a growing range lacks up to this label, or more than it may ever have.
int64_t CountMissing(const Axis& axis, int64_t label) {
  if (axis.kind == AxisKind::kRegular && IsFlowLabel(label)) {
    return label != kNanLabel || axis.nanflow ? 0 : INT64_MAX;
  }
  if (label == INT64_MAX) return INT64_MAX;  // No stop is above it.
  const absl::int128 index = absl::int128(label) - FirstLabel(axis);
  const absl::int128 missing = index < 0 ? -index : index + 1 - axis.size();
  return static_cast<int64_t>(std::clamp<absl::int128>(missing, 0, INT64_MAX));
}

// FindOffset, for axes that have passed it. `into` may have grown since.
int64_t OffsetOfLike(const Axis& into, const Axis& from) {
  if (into.kind == AxisKind::kInteger) return from.integer_start - into.integer_start;
  const double distance = from.AsBooked().start - into.AsBooked().start;
  return std::llround(distance / into.BookedWidth()) + into.grown.below - from.grown.below;
}

std::string ValueOfLabel(const Axis& axis, int64_t label) {
  if (axis.kind == AxisKind::kInteger) return absl::StrCat(label);
  return absl::StrCat(axis.AsBooked().start + static_cast<double>(label) * axis.BookedWidth());
}

}  // namespace

int64_t FirstLabel(const Axis& axis) {
  return axis.kind == AxisKind::kInteger ? axis.integer_start : -axis.grown.below;
}

Label BinLabel(const Axis& axis, uint64_t bin) {
  if (axis.is_category()) return axis.labels[bin];
  const int64_t index = static_cast<int64_t>(bin) - (axis.underflow ? 1 : 0);
  if (index < 0) return kUnderflowLabel;
  if (index < axis.size()) return FirstLabel(axis) + index;
  return index == axis.size() ? kOverflowLabel : kNanLabel;
}

BinFinder::BinFinder(const Axis& axis)
    : categories_(axis.labels),
      is_range_(!axis.is_category()),
      has_flow_(axis.kind == AxisKind::kRegular),
      has_nan_(axis.nanflow),
      first_(FirstLabel(axis)),
      size_(axis.size()) {}

std::optional<uint64_t> BinFinder::Find(const Label& label) const {
  if (!is_range_) return categories_.Find(label);
  const int64_t number = std::get<int64_t>(label);
  if (number >= first_ && number < first_ + size_) return number - first_ + (has_flow_ ? 1 : 0);
  if (has_flow_ && number == kUnderflowLabel) return 0;
  if (has_flow_ && number == kOverflowLabel) return size_ + 1;
  if (has_nan_ && number == kNanLabel) return size_ + 2;
  return std::nullopt;
}

void GrowToLabel(Axis& axis, const Label& label) {
  const int64_t number = std::get<int64_t>(label);
  if (CountMissing(axis, number) > 0) axis.GrowTo(number - FirstLabel(axis), 1);
}

void UniteBins(Axis& into, const Axis& from) {
  if (into.grows_range()) {
    into.GrowTo(OffsetOfLike(into, from), from.size());
    return;
  }
  Numbering<Label> united(into.labels);
  for (const Label& label : from.labels) united.Number(label);
  into.labels = united.keys();
}

BinMap PlaceRange(const Axis& into, const Axis& from) {
  const uint64_t offset = OffsetOfLike(into, from);
  if (!from.underflow) return {{0, offset}};
  return {{0, 0},
          {1, 1 + offset},
          {static_cast<uint64_t>(1 + from.size()), static_cast<uint64_t>(1 + into.size())}};
}

Relabeler::Relabeler(const Axis& into, const Axis& from) {
  if (into.kind != AxisKind::kRegular) return;
  shift_ = FirstLabel(into) + OffsetOfLike(into, from) - FirstLabel(from);
}

Label Relabeler::operator()(const Label& label) const {
  if (shift_ == 0 || IsFlowLabel(std::get<int64_t>(label))) return label;
  return std::get<int64_t>(label) + shift_;
}

Relabeler Relabeler::ToAbsolute(const Axis& axis) {
  if (axis.kind != AxisKind::kRegular) return Relabeler(0);
  // Starts lie at round fractions of a bin from zero, so rounding cannot tip this one over.
  constexpr double kOddFraction = 0.381966;
  const double bins = axis.AsBooked().start / axis.BookedWidth() + kOddFraction;
  return Relabeler(static_cast<int64_t>(std::floor(std::clamp(bins, -0x1p60, 0x1p60))));
}

absl::Status CheckReach(const Spec& spec, const BlockLabels& labels) {
  double booked_cells = 1;
  double cells = 1;
  int64_t most_missing = 0;
  size_t farthest = 0;
  int64_t farthest_label = 0;
  auto label = labels.begin();
  for (size_t position = 0; position < spec.axes.size(); ++position) {
    const Axis& axis = spec.axes[position];
    const auto* number = axis.growth ? std::get_if<int64_t>(&*label++) : nullptr;
    if (axis.growth && axis.is_category()) continue;
    const int64_t missing = number == nullptr ? 0 : CountMissing(axis, *number);
    if (missing > most_missing) {
      most_missing = missing;
      farthest = position;
      farthest_label = *number;
    }
    booked_cells *= static_cast<double>(axis.extent());
    cells *= static_cast<double>(axis.extent()) + static_cast<double>(missing);
  }
  const double max_cells = std::max(static_cast<double>(kMaxGrownCells), 4 * booked_cells);
  if (most_missing <= kAlwaysGrownBins || (most_missing <= kMaxGrownBins && cells <= max_cells)) {
    return absl::OkStatus();
  }
  const Axis& axis = spec.axes[farthest];
  const std::string name = AxisName(axis.name, farthest);
  const std::string value = ValueOfLabel(axis, farthest_label);
  if (most_missing > kMaxGrownBins) return Annotate(TooFarToGrow(axis, value), name);
  return Invalid(name, ": it cannot grow to ", value, ", since that row would stretch the ",
                 "histogram to ", cells,
                 " cells; leave such rows out, or book a range that has them");
}

absl::Status TooFarToGrow(const Axis& axis, const std::string& value) {
  return Invalid("it cannot grow to ", value, ", which is more than ", kMaxGrownBins,
                 " bins outside its range from ", axis.Edge(0), " to ", axis.Edge(axis.size()),
                 "; leave such rows out, or book a range that has them");
}

}  // namespace binfleet
