// The steps of AxisView that take a table: of edges, of groups or of factors.
#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <vector>

#include "core/axis_view.h"
#include "core/limits.h"
#include "core/numbering.h"
#include "core/pattern.h"
#include "core/status.h"

namespace binfleet {
namespace {

// As in hist, an edge that is given may differ from the axis's by 1e-5 of its size, but never by
// more than this share of a bin.
constexpr double kEdgeTolerance = 1e-3;

absl::StatusOr<int64_t> FindEdge(const Axis& axis, double edge, int64_t begin, int64_t end) {
  int64_t above = begin;  // The first whose edge is not below, or else the last.
  for (int64_t last = end; above < last;) {
    const int64_t middle = above + (last - above) / 2;
    if (axis.Edge(middle) < edge) {
      above = middle + 1;
    } else {
      last = middle;
    }
  }
  if (axis.Edge(above) == edge) return above;
  above = std::max(above, begin + 1);
  const double low = axis.Edge(above - 1);
  const double high = axis.Edge(above);
  const double tolerance = std::isfinite(high - low) ? kEdgeTolerance * (high - low) : 0;
  const auto matches = [&](double own) {
    return std::abs(edge - own) <= std::min(tolerance, 1e-5 * std::abs(edge) + 1e-9 * (high - low));
  };
  if (matches(low)) return above - 1;
  if (matches(high)) return above;
  return Invalid("it has no edge at ", edge, "; the nearest are ", low, " and ", high);
}

// The bins of the labels that a member of a group stands for.
std::vector<uint64_t> FindMember(const Label& member, const Numbering<Label>& present) {
  std::vector<uint64_t> bins;
  const auto* text = std::get_if<std::string>(&member);
  if (text == nullptr || !Pattern::HasWildcard(*text)) {
    if (const auto bin = present.Find(member)) bins.push_back(*bin);
    return bins;
  }
  const Pattern pattern(*text);
  for (uint64_t bin = 0; bin < present.size(); ++bin) {
    const auto* label = std::get_if<std::string>(&present.keys()[bin]);
    if (label != nullptr && pattern.Matches(*label)) bins.push_back(bin);
  }
  return bins;
}

absl::Status CheckMembers(const GroupLabels& group) {
  int patterns = 0;
  for (const GroupLabels::Group& one : group.groups) {
    if (one.label.index() != group.groups[0].label.index()) {
      return Invalid("the groups must all be named by strings, or all by integers");
    }
    for (const Label& member : one.members) {
      const auto* text = std::get_if<std::string>(&member);
      if (text == nullptr || !Pattern::HasWildcard(*text)) continue;
      BF_RETURN_IF_ERROR(CheckText("a pattern", *text));
      if (++patterns > kMaxIndices)
        return Invalid("an index has at most ", kMaxIndices, " patterns");
    }
  }
  return group.groups.empty() ? Invalid("there are no groups") : absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<int64_t>> AxisView::FindEdges(const Rebin& rebin, int64_t begin,
                                                         int64_t end) const {
  if (rebin.edges.empty() == rebin.groups.empty())
    return Invalid("rebin needs either edges or groups");
  std::vector<int64_t> edges;
  for (const double edge : rebin.edges) {
    BF_ASSIGN_OR_RETURN(edges.emplace_back(), FindEdge(axis_, edge, begin, end));
  }
  if (!rebin.groups.empty()) {
    edges = {begin};
    for (const uint64_t bins : rebin.groups) {
      edges.push_back(std::min<uint64_t>(edges.back() + std::min(bins, kAllBins), end + 1));
    }
    if (edges.back() != end) return Invalid("the groups must add up to its ", end - begin, " bins");
  }
  if (edges.size() < 2 ||
      std::ranges::adjacent_find(edges, std::greater_equal<>()) != edges.end()) {
    return Invalid("the new bins need two or more rising edges, and each must hold an old bin");
  }
  return edges;
}

absl::Status AxisView::Apply(const Rebin& rebin) {
  if (axis_.kind > AxisKind::kInteger) {
    return Invalid("only regular, variable and integer axes have edges; use group() for labels");
  }
  if (axis_.Edge(0) > axis_.Edge(1))
    return Invalid("its edges fall, so it can only be rebinned by a factor");
  BF_ASSIGN_OR_RETURN(const auto range, Range(rebin.start, rebin.stop));
  const int64_t begin = std::max<int64_t>(range.first, 0);
  const int64_t end = std::min(range.second, axis_.size());
  if (begin >= end) return NoBins();
  BF_ASSIGN_OR_RETURN(const std::vector<int64_t> edges, FindEdges(rebin, begin, end));
  if (axis_.circular && edges.back() - edges.front() != axis_.size())
    return Invalid("a circular axis cannot shrink");

  const int64_t bins = std::ssize(edges) - 1;
  BinMap map = {AllTo(0, kDropped)};
  if (axis_.underflow) BeginSegment(AllTo(BinOf(range.first < 0 ? -1 : begin), 0), map);
  for (int64_t bin = 0; bin < bins; ++bin) BeginSegment(AllTo(BinOf(edges[bin]), BinOf(bin)), map);
  BeginSegment(AllTo(BinOf(edges.back()), axis_.overflow ? BinOf(bins) : kDropped), map);
  const bool open_above = range.second > axis_.size() || !rebin.stop;
  if (!open_above) BeginSegment(AllTo(BinOf(end), kDropped), map);
  const uint64_t old_extent = axis_.extent();

  Axis variable = Axis::Variable(axis_.name, {});
  for (const int64_t edge : edges) variable.edges.push_back(axis_.Edge(edge));
  variable.label = std::move(axis_.label);
  variable.metadata = std::move(axis_.metadata);
  variable.underflow = axis_.underflow;
  variable.overflow = axis_.overflow;
  variable.nanflow = axis_.nanflow;
  axis_ = std::move(variable);
  if (axis_.nanflow && open_above) BeginSegment(AllTo(old_extent - 1, axis_.extent() - 1), map);
  bins_ = Compose(bins_, source_extent_, map);
  return axis_.Normalize();
}

absl::Status AxisView::Apply(const GroupLabels& group) {
  if (!axis_.is_category()) return Invalid("only the labels of a category axis can be grouped");
  BF_RETURN_IF_ERROR(CheckMembers(group));
  const Numbering<Label> present(axis_.labels);
  Numbering<Label> labels;
  std::map<uint64_t, uint64_t> targets;
  for (const auto& [label, members] : group.groups) {
    if (labels.Find(label)) return Invalid("group '", LabelText(label), "' is listed twice");
    const uint64_t target = labels.Number(label);
    for (const Label& member : members) {
      const std::vector<uint64_t> bins = FindMember(member, present);
      if (bins.empty()) return NoLabel(member);
      for (const uint64_t bin : bins) {
        if (targets.try_emplace(bin, target).first->second == target) continue;
        return Invalid("label '", LabelText(axis_.labels[bin]), "' is in two groups");
      }
    }
  }
  if (axis_.overflow && !group.drop_overflow) targets[axis_.size()] = labels.size();
  MoveLabels(targets, labels.keys());
  axis_.kind = std::holds_alternative<std::string>(axis_.labels[0]) ? AxisKind::kStrCategory
                                                                    : AxisKind::kIntCategory;
  return axis_.Normalize();
}

absl::StatusOr<std::map<uint64_t, double>> AxisView::FindFactors(const ScaleBins& scale) const {
  const bool is_table = scale.others == ScaleBins::Others::kRefuse;
  const size_t wanted = scale.bins.empty() && !is_table ? axis_.size() : scale.bins.size();
  if (scale.factors.size() != wanted)
    return Invalid("there are ", scale.factors.size(), " factors for ", wanted, " bins");
  if (is_table && !axis_.is_category() && !axis_.growth)
    return Invalid("only a category axis or a growing one takes a table of factors");
  const Numbering<Label> present(axis_.labels);
  std::map<uint64_t, double> factors;
  for (size_t i = 0; i < wanted; ++i) {
    auto index = static_cast<int64_t>(i);
    const bool names_flow = !scale.bins.empty() && scale.bins[i].kind >= Locator::Kind::kUnderflow;
    if (!scale.bins.empty() && axis_.is_category() && !names_flow) {
      BF_ASSIGN_OR_RETURN(const Label label, LabelOf(scale.bins[i]));
      const std::optional<uint64_t> bin = present.Find(label);
      if (!bin && is_table) continue;
      if (!bin) return NoLabel(label);
      index = static_cast<int64_t>(*bin);
    } else if (!scale.bins.empty()) {
      BF_ASSIGN_OR_RETURN(index, IndexOf(scale.bins[i]));
      if (index < (names_flow && axis_.underflow ? -1 : 0) ||
          index >= axis_.size() + (names_flow && axis_.overflow ? 1 : 0)) {
        if (is_table && axis_.grows_range()) continue;
        return absl::OutOfRangeError(absl::StrCat("a bin is outside its ", axis_.size(), " bins"));
      }
    }
    if (!std::isfinite(scale.factors[i]))
      return Invalid("a factor must be finite, not ", scale.factors[i]);
    if (!factors.emplace(BinOf(index), scale.factors[i]).second)
      return Invalid("a bin has two factors");
  }
  // The NaN bin counts as overflow.
  const auto overflow = factors.find(BinOf(axis_.size()));
  if (axis_.nanflow && overflow != factors.end()) factors[axis_.extent() - 1] = overflow->second;
  for (int64_t index = 0; is_table && index < axis_.size(); ++index) {
    if (factors.contains(BinOf(index))) continue;
    return absl::NotFoundError(
        axis_.is_category()
            ? absl::StrCat("the factors have no label '", LabelText(axis_.labels[index]), "'")
            : absl::StrCat("the factors have no bin at ", axis_.Edge(index)));
  }
  return factors;
}

absl::Status AxisView::Apply(const ScaleBins& scale) {
  BF_ASSIGN_OR_RETURN(const auto factors, FindFactors(scale));
  const auto others = [&scale](uint64_t from) {
    return scale.others == ScaleBins::Others::kDrop ? AllTo(from, kDropped) : Segment{from, from};
  };
  BinMap map = {others(0)};
  for (const auto& [bin, factor] : factors) {
    BeginSegment({bin, bin, 1, factor}, map);
    BeginSegment(others(bin + 1), map);
  }
  bins_ = Compose(bins_, source_extent_, map);
  return absl::OkStatus();
}

}  // namespace binfleet
