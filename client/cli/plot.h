#ifndef BINFLEET_CLIENT_CLI_PLOT_H_
#define BINFLEET_CLIENT_CLI_PLOT_H_

#include <string>

#include "client/histogram.h"

namespace binfleet {

inline constexpr size_t kMaxPlotAxes = 2;

// Draws a histogram of up to kMaxPlotAxes axes for the terminal, with its total and its flow.
std::string Plot(const std::string& title, const Histogram& histogram, size_t width);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_CLI_PLOT_H_
