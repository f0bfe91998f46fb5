// Draws numbers with Unicode blocks. All text given here must be printable already.
#ifndef BINFLEET_CLIENT_CLI_CHART_H_
#define BINFLEET_CLIENT_CLI_CHART_H_

#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace binfleet {

// The characters to the left of a chart's columns.
inline constexpr size_t kChartMargin = 14;

// The horizontal axis of a chart.
struct Ruler {
  std::string title;
  std::vector<std::string> marks;  // For each column of characters and one more; some are empty.
};

// In all of these, a value that is not finite leaves a gap.

// One column of characters for each value: bars from zero, or points.
std::string DrawColumns(std::span<const double> values, bool as_points, const Ruler& ruler);

struct Bar {
  std::string label;
  double value = 0;
  std::string value_text;
};

// One line for each bar.
std::string DrawBars(std::span<const Bar> bars, size_t width);

struct HeatRow {
  std::string label;
  std::vector<double> values;  // One for each column of characters.
};

// The first row is drawn lowest.
std::string DrawHeatMap(std::span<const HeatRow> rows, const Ruler& ruler);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_CLI_CHART_H_
