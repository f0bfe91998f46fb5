#include "core/axis_view.h"

#include <algorithm>
#include <map>
#include <vector>

#include "absl/strings/str_join.h"
#include "core/growing_bins.h"
#include "core/layout.h"
#include "core/limits.h"
#include "core/numbering.h"
#include "core/pattern.h"
#include "core/range_codes.h"
#include "core/status.h"

namespace binfleet {
namespace {

// Far outside every axis, and still safe to add to.
constexpr int64_t kFar = 4 * kMaxAxisBins;

}  // namespace

absl::Status AxisView::NoLabel(const Label& label) {
  return absl::NotFoundError(absl::StrCat("it has no label '", LabelText(label), "'"));
}

absl::StatusOr<int64_t> AxisView::IndexOf(const Locator::Value& value) const {
  const auto* real = std::get_if<double>(&value);
  const auto* integer = std::get_if<int64_t>(&value);
  const bool is_text = real == nullptr && integer == nullptr;
  if (is_text != (axis_.kind == AxisKind::kStrCategory) ||
      (real != nullptr && !axis_.is_continuous())) {
    if (axis_.is_continuous()) return Invalid("it is indexed by numbers");
    return Invalid("it is indexed by ",
                   axis_.kind == AxisKind::kStrCategory ? "strings" : "integers");
  }
  if (axis_.is_category()) {
    const Label label = is_text ? Label(std::get<std::string>(value)) : Label(*integer);
    const auto found = std::ranges::find(axis_.labels, label);
    if (found != axis_.labels.end()) return found - axis_.labels.begin();
    return NoLabel(label);
  }
  const double x = real != nullptr ? *real : static_cast<double>(*integer);
  if (axis_.growth && axis_.is_continuous()) return IndexInRange(axis_, x);
  Axis fixed = axis_;
  fixed.growth = false;
  BF_ASSIGN_OR_RETURN(const auto layout, Layout::Create({{std::move(fixed)}}));
  const Binner& binner = layout->binners()[0];
  if (!axis_.is_continuous()) return binner.IntegerIndex(*integer, false);
  return binner.RealIndex(x);
}

absl::StatusOr<int64_t> AxisView::IndexOf(const Locator& locator) const {
  const int64_t offset = std::clamp(locator.offset, -kFar, kFar);
  switch (locator.kind) {
    case Locator::Kind::kIndex:
      return offset < 0 ? offset + axis_.size() : offset;
    case Locator::Kind::kValue: {
      BF_ASSIGN_OR_RETURN(const int64_t index, IndexOf(locator.value));
      return index + offset;
    }
    case Locator::Kind::kUnderflow:
      return offset - 1;
    case Locator::Kind::kOverflow:
      return offset + axis_.size();
    default:
      return Invalid("the NaN bin can only be picked by itself");
  }
}

absl::StatusOr<int64_t> AxisView::Bound(const std::optional<Locator>& locator, int64_t open) const {
  if (!locator) return open;
  BF_ASSIGN_OR_RETURN(const int64_t index, IndexOf(*locator));
  // Plain numbers are cut to the inner bins, as Python cuts them to a list.
  if (locator->kind == Locator::Kind::kIndex) return std::clamp<int64_t>(index, 0, axis_.size());
  return index;
}

absl::StatusOr<std::pair<int64_t, int64_t>> AxisView::Range(
    const std::optional<Locator>& start, const std::optional<Locator>& stop) const {
  BF_ASSIGN_OR_RETURN(const int64_t begin, Bound(start, axis_.underflow ? -1 : 0));
  // The overflow bin of a category axis lies on neither side, so only a whole sum takes it in.
  const bool with_overflow = axis_.overflow && (!axis_.is_category() || !start);
  BF_ASSIGN_OR_RETURN(const int64_t end, Bound(stop, axis_.size() + (with_overflow ? 1 : 0)));
  return std::pair(begin, end);
}

// The NaN bin counts as overflow, as it does once it is folded, or else as nothing.
uint64_t AxisView::EndOfOverflow() const {
  return axis_.overflow ? axis_.extent() : BinOf(axis_.size());
}

absl::Status AxisView::Apply(const Slice& slice) {
  if (!slice.start && !slice.stop && slice.rebin == 1) return absl::OkStatus();
  if (slice.rebin == 0) return Invalid("rebin needs a factor of 1 or more");
  if (slice.rebin > 1 && !axis_.is_continuous()) {
    return Invalid("only regular and variable axes can be rebinned");
  }
  BF_ASSIGN_OR_RETURN(const auto range, Range(slice.start, slice.stop));
  const int64_t begin = std::max<int64_t>(range.first, 0);
  const int64_t length = std::min(range.second, axis_.size()) - begin;
  if (length <= 0) return NoBins();
  if (slice.rebin > static_cast<uint64_t>(length)) {
    return Invalid("cannot merge ", slice.rebin, " bins where the slice has ", length);
  }
  const auto rebin = static_cast<int64_t>(slice.rebin);
  const int64_t end = begin + length / rebin * rebin;
  if (axis_.circular && end - begin != axis_.size()) {
    return Invalid("a circular axis cannot shrink");
  }

  const uint64_t overflow = axis_.overflow ? BinOf(length / rebin) : kDropped;
  BinMap map = {AllTo(0, axis_.is_category() ? overflow : axis_.underflow ? 0 : kDropped)};
  BeginSegment({BinOf(begin), BinOf(0), slice.rebin}, map);
  BeginSegment(AllTo(BinOf(end), overflow), map);
  const uint64_t old_extent = axis_.extent();
  Shrink(begin, end, rebin);
  if (axis_.nanflow) BeginSegment(AllTo(old_extent - 1, axis_.extent() - 1), map);
  bins_ = Compose(bins_, source_extent_, map);
  return absl::OkStatus();
}

void AxisView::Shrink(int64_t begin, int64_t end, int64_t rebin) {
  if (axis_.kind == AxisKind::kRegular) {
    std::tie(axis_.start, axis_.stop) = std::pair(axis_.Edge(begin), axis_.Edge(end));
    axis_.bins = (end - begin) / rebin;
    axis_.thresholds.clear();  // Layout::Create finds those of the last slice.
  } else if (axis_.kind == AxisKind::kVariable) {
    std::vector<double> edges;
    for (int64_t i = begin; i <= end; i += rebin) edges.push_back(axis_.edges[i]);
    axis_.edges = std::move(edges);
  } else if (axis_.is_category()) {
    axis_.labels = {axis_.labels.begin() + begin, axis_.labels.begin() + end};
  } else if (end - begin != axis_.size()) {
    axis_.kind = AxisKind::kInteger;  // Half of a boolean axis is one too.
    axis_.integer_stop = axis_.integer_start + end;
    axis_.integer_start += begin;
  }
  axis_.grown = {};
}

void AxisView::Widen(const Axis& united) {
  bins_ = Compose(bins_, source_extent_, PlaceRange(united, axis_));
  Axis wide = united;
  wide.name = std::move(axis_.name);
  wide.label = std::move(axis_.label);
  wide.metadata = std::move(axis_.metadata);
  axis_ = std::move(wide);
}

absl::Status AxisView::Apply(const Sum& sum) {
  BF_ASSIGN_OR_RETURN(const auto range, Range(sum.start, sum.stop));
  const auto [begin, end] = range;
  if (begin >= end && (sum.start || sum.stop)) return NoBins();
  const int64_t lowest = axis_.underflow ? -1 : 0;
  Remove(BinOf(std::clamp(begin, lowest, axis_.size())),
         end > axis_.size() ? EndOfOverflow() : BinOf(std::max(end, lowest)));
  return absl::OkStatus();
}

absl::Status AxisView::Apply(const Pick& pick) {
  if (pick.bin.kind == Locator::Kind::kNan) {
    if (!axis_.nanflow) return Invalid("it has no NaN bin; book it with nanflow");
    Remove(axis_.extent() - 1, axis_.extent());
    return absl::OkStatus();
  }
  BF_ASSIGN_OR_RETURN(const int64_t index, IndexOf(pick.bin));
  const bool may_flow = pick.bin.kind != Locator::Kind::kIndex;
  if (index < (may_flow && axis_.underflow ? -1 : 0) ||
      index >= axis_.size() + (may_flow && axis_.overflow ? 1 : 0)) {
    return absl::OutOfRangeError(absl::StrCat("the bin is outside its ", axis_.size(), " bins"));
  }
  Remove(BinOf(index), index == axis_.size() ? EndOfOverflow() : BinOf(index + 1));
  return absl::OkStatus();
}

// A plain label is returned without a search, and so may not be on the axis.
absl::StatusOr<Label> AxisView::LabelOf(const Locator& locator) const {
  if (locator.kind == Locator::Kind::kValue && locator.offset == 0) {
    const auto* text = std::get_if<std::string>(&locator.value);
    const auto* integer = std::get_if<int64_t>(&locator.value);
    if (text != nullptr && axis_.kind == AxisKind::kStrCategory) return *text;
    if (integer != nullptr && axis_.kind == AxisKind::kIntCategory) return *integer;
  }
  BF_ASSIGN_OR_RETURN(const int64_t index, IndexOf(locator));
  if (index >= 0 && index < axis_.size()) return axis_.labels[index];
  return absl::OutOfRangeError(absl::StrCat("a bin is outside its ", axis_.size(), " bins"));
}

void AxisView::FoldNan() {
  if (removed_ || !axis_.nanflow) return;
  const uint64_t nan = axis_.extent() - 1;
  bins_ = Compose(bins_, source_extent_, {{0, 0, 1}, AllTo(nan, axis_.FoldedNanBin())});
  axis_.nanflow = false;
}

absl::Status AxisView::Apply(const Choose& choose) {
  if (!axis_.is_category()) return Invalid("only a category axis takes a list of bins");
  std::map<uint64_t, uint64_t> targets;
  const Numbering<Label> present(axis_.labels);
  Numbering<Label> labels;
  for (const Locator& locator : choose.bins) {
    BF_ASSIGN_OR_RETURN(const Label label, LabelOf(locator));
    const std::optional<uint64_t> bin = present.Find(label);
    if (!bin && !(choose.allow_missing && axis_.growth)) return NoLabel(label);
    if (labels.Find(label)) return Invalid("label '", LabelText(label), "' is listed twice");
    const uint64_t target = labels.Number(label);
    if (bin) targets[*bin] = target;
  }
  if (axis_.overflow) targets[axis_.size()] = labels.size();
  MoveLabels(targets, labels.keys());
  return axis_.Normalize();
}

void AxisView::MoveLabels(const std::map<uint64_t, uint64_t>& targets, std::vector<Label> labels) {
  BinMap map = {AllTo(0, kDropped)};
  for (const auto& [from, to] : targets) {
    BeginSegment({from, to, 1}, map);
    BeginSegment(AllTo(from + 1, kDropped), map);
  }
  bins_ = Compose(bins_, source_extent_, map);
  axis_.labels = std::move(labels);
}

absl::Status AxisView::Apply(const Match& match) {
  if (axis_.kind != AxisKind::kStrCategory) return Invalid("only string labels match a pattern");
  if (std::ranges::count_if(match.patterns, Pattern::HasWildcard) > kMaxIndices) {
    return Invalid("an index has at most ", kMaxIndices, " patterns");
  }
  Numbering<Label> found;
  for (const std::string& text : match.patterns) {
    BF_RETURN_IF_ERROR(CheckText("a pattern", text));
    if (!Pattern::HasWildcard(text)) {
      found.Number(text);
      continue;
    }
    const Pattern pattern(text);
    for (const Label& label : axis_.labels) {
      if (pattern.Matches(std::get<std::string>(label))) found.Number(label);
    }
  }
  if (found.keys().empty()) {
    return Invalid("no label matches '", absl::StrJoin(match.patterns, "' or '"), "'");
  }
  Choose choose;
  for (const Label& label : found.keys()) {
    choose.bins.push_back(Locator::At(std::get<std::string>(label)));
  }
  return Apply(choose);
}

// Sums bins [begin, end).
void AxisView::Remove(uint64_t begin, uint64_t end) {
  BinMap map = {AllTo(0, kDropped)};
  BeginSegment(AllTo(begin, 0), map);
  BeginSegment(AllTo(end, kDropped), map);
  bins_ = Compose(bins_, source_extent_, map);
  removed_ = true;
}

}  // namespace binfleet
