#include "client/cli/show_selection.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/cli/plot.h"
#include "client/formats/io/number.h"
#include "core/plan.h"
#include "core/status.h"

namespace binfleet {
namespace {

// A terminal shows a few thousand cells at most, so larger results are not worth downloading.
constexpr uint64_t kMaxPlotCells = 20'000'000;

// A name comes first; a position serves for an axis that has none.
absl::StatusOr<size_t> FindAxis(const Layout& layout, const std::string& text) {
  absl::StatusOr<size_t> named = layout.FindAxis(text);
  size_t position = 0;
  if (named.ok() || !absl::SimpleAtoi(text, &position) || position >= layout.axes().size()) {
    return named;
  }
  return position;
}

// What one flag was given, as AXIS=TEXT, by axis.
absl::StatusOr<std::map<size_t, std::vector<std::string>>> ByAxis(
    const Layout& layout, const char* flag, const std::vector<std::string>& options) {
  std::map<size_t, std::vector<std::string>> texts;
  for (const std::string& option : options) {
    const size_t equals = option.find('=');
    if (equals == std::string::npos) return Invalid(flag, " takes AXIS=..., not '", option, "'");
    BF_ASSIGN_OR_RETURN(const size_t axis, FindAxis(layout, option.substr(0, equals)));
    texts[axis].push_back(option.substr(equals + 1));
  }
  return texts;
}

absl::StatusOr<Locator> ParseLocator(const Axis& axis, const std::string& text) {
  if (axis.kind == AxisKind::kStrCategory) return Locator::At(text);
  if (text == "underflow") return Locator{Locator::Kind::kUnderflow};
  if (text == "overflow") return Locator{Locator::Kind::kOverflow};
  if (text == "nan") return Locator{Locator::Kind::kNan};
  if (axis.is_continuous()) {
    BF_ASSIGN_OR_RETURN(const double value, ToReal(text));
    return Locator::At(value);
  }
  if (axis.kind == AxisKind::kBoolean) {
    if (absl::EqualsIgnoreCase(text, "true")) return Locator::At(int64_t{1});
    if (absl::EqualsIgnoreCase(text, "false")) return Locator::At(int64_t{0});
  }
  BF_ASSIGN_OR_RETURN(const int64_t value, ToInteger(text));
  return Locator::At(value);
}

template <typename Range>
absl::StatusOr<Range> ParseRange(const Axis& axis, const std::string& text) {
  const std::vector<std::string> ends = absl::StrSplit(text, ':');
  if (ends.size() != 2) return Invalid("'", text, "' is not of the form LOW:HIGH");
  Range range;
  if (!ends[0].empty()) {
    BF_ASSIGN_OR_RETURN(range.start, ParseLocator(axis, ends[0]));
  }
  if (!ends[1].empty()) {
    BF_ASSIGN_OR_RETURN(range.stop, ParseLocator(axis, ends[1]));
  }
  return range;
}

absl::Status ParseSelect(const Axis& axis, const std::vector<std::string>& texts, Index& index) {
  if (texts.size() > 1) {
    Choose& choose = index.action.emplace<Choose>();
    for (const std::string& text : texts) {
      BF_ASSIGN_OR_RETURN(choose.bins.emplace_back(), ParseLocator(axis, text));
    }
  } else if (!axis.is_category() && texts[0].find(':') != std::string::npos) {
    BF_ASSIGN_OR_RETURN(index.action, ParseRange<Slice>(axis, texts[0]));
  } else {
    BF_ASSIGN_OR_RETURN(index.action.emplace<Pick>().bin, ParseLocator(axis, texts[0]));
  }
  return absl::OkStatus();
}

absl::Status AddIndices(const Layout& layout, const ShowArguments& arguments,
                        std::vector<Index>& indices) {
  BF_ASSIGN_OR_RETURN(const auto selects, ByAxis(layout, "--select", arguments.select));
  for (const auto& [axis, texts] : selects) {
    BF_RETURN_IF_ERROR(
        Annotate(ParseSelect(layout.axes()[axis], texts, indices.emplace_back(Index{axis})),
                 layout.DescribeAxis(axis)));
  }
  BF_ASSIGN_OR_RETURN(const auto rebins, ByAxis(layout, "--rebin", arguments.rebin));
  for (const auto& [axis, texts] : rebins) {
    uint64_t factor = 0;
    if (texts.size() > 1 || !absl::SimpleAtoi(texts[0], &factor)) {
      return Invalid("--rebin takes one whole number for ", layout.DescribeAxis(axis));
    }
    indices.push_back({axis, Slice{.rebin = factor}});
  }
  BF_ASSIGN_OR_RETURN(const auto sums, ByAxis(layout, "--sum", arguments.sum));
  for (const auto& [axis, texts] : sums) {
    if (texts.size() > 1) return Invalid("--sum takes one range for ", layout.DescribeAxis(axis));
    BF_ASSIGN_OR_RETURN(const Sum sum, ParseRange<Sum>(layout.axes()[axis], texts[0]));
    indices.push_back({axis, sum});
  }
  return absl::OkStatus();
}

absl::Status CheckPlottable(const std::shared_ptr<const Layout>& layout, Selection selection) {
  // Only the fleet knows the bins of growing axes, so here they are summed or kept whole.
  for (Index& index : selection.indices) {
    if (!layout->axes()[index.axis].growth) continue;
    if (std::holds_alternative<Choose>(index.action) ||
        std::holds_alternative<Slice>(index.action)) {
      index.action = Slice();
    } else {
      index.action = Sum();
    }
  }
  const Shape shape = {layout};
  const Shape* source = &shape;
  BF_ASSIGN_OR_RETURN(const Plan plan, PlanSum(Terms{{std::move(selection)}}, {&source, 1}));
  const Layout& result = *plan.result.layout;
  if (result.axes().size() > kMaxPlotAxes) {
    std::vector<std::string> names;
    for (const Axis& axis : layout->axes()) {
      names.push_back(axis.name.empty() ? absl::StrCat(names.size()) : axis.name);
    }
    return Invalid("a plot has one or two axes, not ", result.axes().size(),
                   "; choose them with --project, from ", absl::StrJoin(names, ", "));
  }
  if (result.cells_per_block() <= kMaxPlotCells) return absl::OkStatus();
  return Invalid(result.cells_per_block(), " cells are too many to plot; use --rebin or --select");
}

}  // namespace

absl::StatusOr<Selection> SelectForShow(const Book& book, const std::string& histogram,
                                        const ShowArguments& arguments) {
  if (histogram.empty() && book.histograms().size() > 1) {
    std::vector<std::string> names;
    for (const Booking& booking : book.histograms()) names.push_back(booking.name);
    return Invalid("name a histogram, as in ", book.ref().name, "/", names[0], "; the book has ",
                   absl::StrJoin(names, ", "));
  }
  Selection selection = {histogram.empty() ? book.histograms()[0].name : histogram};
  BF_ASSIGN_OR_RETURN(const auto layout, book.FindLayout(selection.histogram));
  BF_RETURN_IF_ERROR(AddIndices(*layout, arguments, selection.indices));
  for (const std::string& axis : arguments.project) {
    if (!selection.project) selection.project.emplace();
    BF_ASSIGN_OR_RETURN(selection.project->emplace_back(), FindAxis(*layout, axis));
  }
  if (!arguments.json) BF_RETURN_IF_ERROR(CheckPlottable(layout, selection));
  return selection;
}

}  // namespace binfleet
