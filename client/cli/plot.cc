#include "client/cli/plot.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/chart.h"
#include "client/cli/text.h"

namespace binfleet {
namespace {

constexpr uint64_t kMaxBars = 50;
constexpr uint64_t kMaxHeatRows = 25;
constexpr uint64_t kRightMargin = 4;  // For the last mark.
constexpr uint64_t kMarkSpacing = 8;

// Bins [first, last) of an axis, underflow being bin 0 where there is one.
struct Bins {
  uint64_t first = 0;
  uint64_t last = 1;
};

// Some cells, added up.
class CellTotal {
 public:
  // A histogram of fewer axes counts as one whose other axes have a single bin.
  CellTotal(const Histogram& histogram, Bins x, Bins y = {})
      : storage_(histogram.spec.storage), cells_((x.last - x.first) * (y.last - y.first)) {
    const std::vector<Axis>& axes = histogram.spec.axes;
    const uint64_t stride = axes.size() == 2 ? axes[1].extent() : 1;
    for (uint64_t i = x.first; i < x.last; ++i) {
      for (uint64_t j = y.first; j < y.last; ++j) {
        AddCell(storage_, sum_.data(), &histogram.words[(i * stride + j) * CellWords(storage_)]);
      }
    }
  }

  bool empty() const { return IsEmpty(sum_.data(), sum_.size()); }
  // What a chart shows: the mean, or the sum per cell. NaN if there is nothing.
  double height() const {
    if (empty()) return NAN;
    return Summarize(storage_, sum_.data()).value / (IsMean(storage_) ? 1 : cells_);
  }
  std::string Weight() const {
    if (storage_ == Storage::kInt64) return FormatCount(BitCast<int64_t>(sum_[0]));
    return FormatNumber(AsDouble(sum_[0]));
  }
  std::string Value() const {
    if (!IsMean(storage_)) return Weight();
    return empty() ? "-" : FormatNumber(height());
  }
  std::string Describe() const {
    if (storage_ == Storage::kInt64) return Weight() + (sum_[0] == 1 ? " entry" : " entries");
    return "sum of weights " + Weight() + (IsMean(storage_) && !empty() ? ", mean " + Value() : "");
  }

 private:
  Storage storage_;
  double cells_;
  std::array<Word, kMaxCellWords> sum_ = {};
};

Bins AllBins(const Axis& axis) { return {0, axis.extent()}; }

Bins InnerBins(const Axis& axis, uint64_t first, uint64_t count) {
  const uint64_t shift = axis.underflow ? 1 : 0;
  return {shift + first, shift + std::min<uint64_t>(first + count, axis.size())};
}

std::string Title(const Axis& axis) {
  return Printable(axis.label.empty() ? axis.name : axis.label);
}

// The label of inner bin i, or its lower edge.
std::string Mark(const Axis& axis, int64_t i) {
  if (axis.is_category()) return i < axis.size() ? Printable(LabelText(axis.labels[i])) : "";
  if (axis.kind == AxisKind::kBoolean) return i < 2 ? (i == 0 ? "false" : "true") : "";
  if (axis.kind == AxisKind::kInteger) return absl::StrCat(axis.integer_start + i);
  // Enough digits to tell it from its neighbour, and no rounding noise around zero.
  const double edge = axis.Edge(i);
  const double width = std::abs(edge - axis.Edge(i > 0 ? i - 1 : 1));
  if (!std::isfinite(width) || width == 0) return absl::StrCat(edge);
  if (axis.kind == AxisKind::kRegular && axis.transform == Transform::kNone &&
      std::abs(edge) < width * 1e-9) {
    return "0";
  }
  const double digits = std::clamp(std::log10(std::abs(edge) / width) + 3, 4.0, 15.0);
  return absl::StrFormat("%.*g", static_cast<int>(digits), edge);
}

std::string BinName(const Axis& axis, int64_t i) {
  if (!axis.is_continuous()) return Mark(axis, i);
  return absl::StrCat("[", Mark(axis, i), ", ", Mark(axis, i + 1), ")");
}

// How the inner bins of an axis share some lines or columns of characters.
struct Grouping {
  Grouping(const Axis& axis, uint64_t room)
      : bins(std::max<uint64_t>((axis.size() + room - 1) / room, 1)),
        groups((axis.size() + bins - 1) / bins),
        width(room / std::max<uint64_t>(groups, 1)) {}

  uint64_t bins;  // In a group.
  uint64_t groups;
  uint64_t width;  // Characters for a group.
};

Ruler MakeRuler(const Axis& axis, const Grouping& grouping) {
  Ruler ruler = {Title(axis), std::vector<std::string>(grouping.groups * grouping.width + 1)};
  // A step that divides the axis evenly gives round numbers, if the axis has round ends.
  const uint64_t least = (kMarkSpacing + grouping.width - 1) / grouping.width;
  uint64_t step = least;
  while (step < 2 * least && grouping.groups % step != 0) ++step;
  for (uint64_t group = 0; group * grouping.bins <= static_cast<uint64_t>(axis.size());
       group += step) {
    if (!axis.is_continuous() && group == grouping.groups) break;
    const uint64_t centre = axis.is_continuous() ? 0 : grouping.width / 2;
    ruler.marks[group * grouping.width + centre] = Mark(axis, group * grouping.bins);
  }
  return ruler;
}

std::vector<double> Heights(const Histogram& histogram, const Grouping& grouping, Bins y = {}) {
  std::vector<double> heights;
  for (uint64_t group = 0; group < grouping.groups; ++group) {
    const Bins x = InnerBins(histogram.spec.axes[0], group * grouping.bins, grouping.bins);
    heights.insert(heights.end(), grouping.width, CellTotal(histogram, x, y).height());
  }
  return heights;
}

std::string DescribePeak(const Histogram& histogram) {
  const Axis& axis = histogram.spec.axes[0];
  int64_t peak = -1;
  double highest = -INFINITY;
  for (int64_t i = 0; i < axis.size(); ++i) {
    const double height = CellTotal(histogram, InnerBins(axis, i, 1)).height();
    if (height > highest) std::tie(peak, highest) = std::pair(i, height);
  }
  if (peak < 0) return "";
  return absl::StrCat("highest bin: ", CellTotal(histogram, InnerBins(axis, peak, 1)).Value(),
                      " in ", BinName(axis, peak), "\n");
}

std::string DescribeFlow(const Histogram& histogram, size_t position) {
  const std::vector<Axis>& axes = histogram.spec.axes;
  const Axis& axis = axes[position];
  std::vector<std::string> parts;
  const auto add = [&](const char* name, uint64_t bin) {
    std::array<Bins, 2> bins = {AllBins(axes[0]), axes.size() == 2 ? AllBins(axes[1]) : Bins{}};
    bins[position] = {bin, bin + 1};
    parts.push_back(absl::StrCat(name, " ", CellTotal(histogram, bins[0], bins[1]).Weight()));
  };
  if (axis.underflow) add("underflow", 0);
  if (axis.overflow) {
    add(axis.is_category() ? "other labels" : "overflow", InnerBins(axis, 0, axis.size()).last);
  }
  if (axis.nanflow) add("NaN", axis.extent() - 1);
  if (parts.empty()) return "";
  return absl::StrCat(axes.size() == 2 ? Title(axis) + ": " : "", absl::StrJoin(parts, ", "), "\n");
}

std::string PlotBars(const Histogram& histogram, size_t width) {
  const Axis& axis = histogram.spec.axes[0];
  const uint64_t size = axis.size();
  std::vector<Bar> bars;
  for (uint64_t i = 0; i < std::min(size, kMaxBars); ++i) {
    const CellTotal total(histogram, InnerBins(axis, i, 1));
    bars.push_back({BinName(axis, i), total.height(), total.Value()});
  }
  std::string plot = Title(axis) + "\n" + DrawBars(bars, width);
  if (size <= kMaxBars) return plot;
  return plot + "and " + FormatCount(size - kMaxBars, "more label") + "; --json lists them all\n";
}

std::string PlotColumns(const Histogram& histogram, size_t width) {
  const Axis& axis = histogram.spec.axes[0];
  const Grouping grouping(axis, width - kChartMargin - kRightMargin);
  std::string plot = DrawColumns(Heights(histogram, grouping), IsMean(histogram.spec.storage),
                                 MakeRuler(axis, grouping));
  if (grouping.bins == 1) return plot;
  return plot + "each column is the average of " + FormatCount(grouping.bins, "bin") + "\n";
}

std::string PlotHeat(const Histogram& histogram, size_t width) {
  const Axis& x = histogram.spec.axes[0];
  const Axis& y = histogram.spec.axes[1];
  const Grouping columns(x, width - kChartMargin - kRightMargin);
  const Grouping lines(y, kMaxHeatRows);
  std::vector<HeatRow> rows;
  for (uint64_t line = 0; line < lines.groups; ++line) {
    const bool marked = !y.is_continuous() || lines.groups < 10 || line % 4 == 0;
    rows.push_back({marked ? Mark(y, line * lines.bins) : "",
                    Heights(histogram, columns, InnerBins(y, line * lines.bins, lines.bins))});
  }
  std::string plot =
      PadLeft(Title(y), kChartMargin) + "\n" + DrawHeatMap(rows, MakeRuler(x, columns));
  if (columns.bins * lines.bins == 1) return plot;
  return absl::StrCat(plot, "each shade is the average of ", columns.bins, " x ", lines.bins,
                      " bins\n");
}

}  // namespace

std::string Plot(const std::string& title, const Histogram& histogram, size_t width) {
  const std::vector<Axis>& axes = histogram.spec.axes;
  const CellTotal total(histogram, axes.empty() ? Bins{} : AllBins(axes[0]),
                        axes.size() < 2 ? Bins{} : AllBins(axes[1]));
  std::string plot = absl::StrCat(Printable(title), ": ", total.Describe(), "\n");
  if (axes.size() == 1) {
    const bool bars = axes[0].is_category() || (!axes[0].is_continuous() && axes[0].size() <= 20);
    plot += "\n" + (bars ? PlotBars : PlotColumns)(histogram, width) + DescribePeak(histogram);
  } else if (axes.size() == 2) {
    plot += "\n" + PlotHeat(histogram, width);
  }
  for (size_t i = 0; i < axes.size(); ++i) plot += DescribeFlow(histogram, i);
  return plot;
}

}  // namespace binfleet
