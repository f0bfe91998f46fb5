#include "core/label_selection.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace binfleet {

std::string QuoteLabel(const Label& label) {
  const auto* text = std::get_if<std::string>(&label);
  return text == nullptr ? LabelText(label) : absl::StrCat("'", *text, "'");
}

std::string DescribeSelection(const LabelSelection& selection) {
  constexpr size_t kMaxShown = 4;
  std::vector<std::string> axes;
  for (const auto& [axis, labels] : selection) {
    std::vector<std::string> shown;
    for (auto label = labels.begin(); label != labels.end() && shown.size() <= kMaxShown; ++label) {
      shown.push_back(shown.size() < kMaxShown ? QuoteLabel(*label) : "...");
    }
    const std::string list = absl::StrJoin(shown, ", ");
    axes.push_back(absl::StrCat(axis, "=", labels.size() == 1 ? list : "[" + list + "]"));
  }
  return absl::StrJoin(axes, ", ");
}

std::optional<size_t> FindGrowingAxis(const Layout& layout, const std::string& name) {
  for (size_t i = 0; i < layout.growing_axes().size(); ++i) {
    const Axis& axis = layout.axes()[layout.growing_axes()[i]];
    if (axis.name == name && axis.is_category()) return i;
  }
  return std::nullopt;
}

LabelOverlap FindOverlap(const FilledHistogram& filled, const Layout& layout,
                         const LabelSelection& selection) {
  using Kind = LabelOverlap::Kind;
  LabelOverlap overlap = {Kind::kInside};
  for (const auto& [name, selected] : selection) {
    const std::optional<size_t> axis = FindGrowingAxis(layout, name);
    if (!axis) return {Kind::kOutside, absl::StrCat("which has no growing axis '", name, "'")};
    if (filled.labels.size() != layout.growing_axes().size()) {
      overlap = {Kind::kUnclear, "in a book in which other axes grew, so its labels are not known"};
      continue;
    }
    if (filled.labels[*axis].empty()) {
      overlap = {Kind::kUnclear, absl::StrCat("under too many labels of '", name, "' to list")};
      continue;
    }
    const std::vector<Label>& labels = filled.labels[*axis];
    const auto is_selected = [&wanted = selected](const Label& one) {
      return wanted.contains(one);
    };
    const auto other = std::ranges::find_if_not(labels, is_selected);
    if (other == labels.end()) continue;
    overlap = {std::ranges::any_of(labels, is_selected) ? Kind::kUnclear : Kind::kOutside,
               absl::StrCat("under ", name, "=", QuoteLabel(*other))};
    if (overlap.kind == Kind::kOutside) break;
  }
  return overlap;
}

}  // namespace binfleet
