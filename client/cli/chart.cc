#include "client/cli/chart.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/text.h"

namespace binfleet {
namespace {

constexpr int kHeight = 16;
constexpr int kRowsPerMark = 4;
constexpr size_t kMaxLabelWidth = 30;
constexpr std::array kRising = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
constexpr std::array kWidening = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
constexpr std::array kShades = {"·", "░", "▒", "▓", "█"};

struct Range {
  void Include(double value) {
    if (!std::isfinite(value)) return;
    low = std::min(low, value);
    high = std::max(high, value);
  }
  // From 0 to 1. Halves keep the differences finite.
  double Share(double value) const {
    const double span = high / 2 - low / 2;
    return span > 0 ? (value / 2 - low / 2) / span : 1;
  }

  double low = INFINITY;
  double high = -INFINITY;
};

std::string Shorten(std::string text, size_t width) {
  if (Width(text) <= width) return text;
  while (Width(text) > width) text.pop_back();
  while ((text.back() & 0xc0) == 0x80) text.pop_back();
  text.pop_back();
  return text + "…";
}

std::string Line(const std::string& text) {
  return absl::StrCat(absl::StripTrailingAsciiWhitespace(text), "\n");
}

std::string Margin(const std::string& label) {
  return PadLeft(Shorten(label, kChartMargin - 2), kChartMargin - 2) +
         (label.empty() ? " │" : " ┤");
}

std::string ScaleText(double value) {
  const double size = std::abs(value);
  return size >= 100 && size < 1e8 ? FormatNumber(std::round(value))
                                   : absl::StrFormat("%.3g", value);
}

std::string DrawRuler(const Ruler& ruler) {
  std::string rule = std::string(kChartMargin - 1, ' ') + "└";
  std::string numbers;
  for (size_t i = 0; i < ruler.marks.size(); ++i) {
    const std::string mark = Shorten(ruler.marks[i], kChartMargin - 2);
    const size_t start = kChartMargin + i - Width(mark) / 2;
    const bool shown = !mark.empty() && start > Width(numbers) + 1;
    if (shown) numbers = absl::StrCat(PadRight(numbers, start), mark);
    rule += shown ? "┬" : "─";
  }
  const size_t middle = kChartMargin + (ruler.marks.size() + Width(ruler.title)) / 2;
  return Line(rule) + Line(numbers) + Line(PadLeft(ruler.title, middle));
}

// The smallest round number that is at least `least`.
double RoundStep(double least) {
  const double unit = std::pow(10, std::floor(std::log10(least)));
  for (const double factor : {1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 8.0}) {
    if (factor * unit >= least) return factor * unit;
  }
  return 10 * unit;
}

const char* BarGlyph(double top, double zero, int row) {
  if (top < zero) return row < zero && row + 1 > top ? "▒" : " ";
  if (top == zero || row < zero) return " ";
  // A bar is never too small to see.
  const int least = row == zero ? 1 : 0;
  return kRising[std::clamp(static_cast<int>(std::lround((top - row) * 8)), least, 8)];
}

}  // namespace

std::string DrawColumns(std::span<const double> values, bool as_points, const Ruler& ruler) {
  Range range;
  for (const double value : values) range.Include(value);
  if (!as_points || range.low >= range.high) range.Include(0);
  // Bars hang or stand on a line between two rows, so a range across zero needs a row to spare.
  const int rows = !as_points && range.low < 0 && range.high > 0 ? kHeight - 1 : kHeight;
  double step = range.high / rows - range.low / rows;
  if (!(step > 1e-300)) step = 1.0 / kRowsPerMark;
  if (!as_points) step = RoundStep(step * kRowsPerMark) / kRowsPerMark;
  const double zero = as_points ? 0 : std::ceil(-range.low / step);
  const double base = as_points ? range.low : 0;
  std::string chart;
  for (int row = kHeight - 1; row >= 0; --row) {
    // A mark gives the value at the top of its row.
    const double level = base + (row + 1 - zero) * step;
    std::string line;
    if (static_cast<int>(row + 1 - zero) % kRowsPerMark == 0) {
      line = as_points ? FormatNumber(level) : ScaleText(level);
    }
    line = Margin(line);
    for (const double value : values) {
      const double top = zero + (value / step - base / step);
      if (!std::isfinite(value)) {
        line += " ";
      } else if (as_points) {
        line += std::clamp<double>(std::floor(top), 0, kHeight - 1) == row ? "●" : " ";
      } else {
        line += BarGlyph(top, zero, row);
      }
    }
    chart += Line(line);
  }
  return chart + DrawRuler(ruler);
}

std::string DrawBars(std::span<const Bar> bars, size_t width) {
  Range range = {0, 0};
  size_t label_width = 0;
  size_t value_width = 0;
  for (const Bar& bar : bars) {
    range.Include(std::abs(bar.value));
    label_width = std::max(label_width, std::min(Width(bar.label), kMaxLabelWidth));
    value_width = std::max(value_width, Width(bar.value_text));
  }
  const size_t room =
      std::max(width, label_width + value_width + 15) - label_width - value_width - 5;
  std::string chart;
  for (const Bar& bar : bars) {
    size_t eighths = 0;
    if (std::isfinite(bar.value) && bar.value != 0) {
      eighths = std::max(std::lround(range.Share(std::abs(bar.value)) * room * 8), 1L);
    }
    chart += Line(absl::StrCat(PadLeft(Shorten(bar.label, kMaxLabelWidth), label_width), "  ",
                               PadLeft(bar.value_text, value_width), " │",
                               bar.value < 0 ? Repeat("▒", (eighths + 7) / 8)
                                             : Repeat("█", eighths / 8) + kWidening[eighths % 8]));
  }
  return chart;
}

std::string DrawHeatMap(std::span<const HeatRow> rows, const Ruler& ruler) {
  Range range;
  for (const HeatRow& row : rows) {
    for (const double value : row.values) range.Include(value);
  }
  std::string chart;
  for (auto row = rows.rbegin(); row != rows.rend(); ++row) {
    std::string line = Margin(row->label);
    for (const double value : row->values) {
      if (std::isfinite(value)) {
        line += kShades[std::min<size_t>(range.Share(value) * kShades.size(), kShades.size() - 1)];
      } else {
        line += " ";
      }
    }
    chart += Line(line);
  }
  chart += DrawRuler(ruler);
  if (range.low > range.high) return chart;
  chart += "shades: " + ScaleText(range.low) + " ";
  for (const char* shade : kShades) chart += Repeat(shade, 2);
  return chart + " " + ScaleText(range.high) + "\n";
}

}  // namespace binfleet
