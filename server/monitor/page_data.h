// The JSON that the page asks for. It is private to the page, and changes with it. Numbers that are
// not finite are strings, as JavaScript's Number() takes them.
#ifndef BINFLEET_SERVER_MONITOR_PAGE_DATA_H_
#define BINFLEET_SERVER_MONITOR_PAGE_DATA_H_

#include <string>
#include <vector>

#include "server/coordinator/service/coordinator.h"
#include "server/monitor/plot.h"

namespace binfleet {

std::string StatusJson(const Coordinator& coordinator, const std::vector<BookPtr>& books);

// The names of its histograms.
std::string HistogramsJson(const BookState& book);
// The book's tasks, and [name, tasks that have filled it] for each histogram.
std::string CoverageJson(const BookState& book);

std::string PlotJson(const Plot& plot);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_MONITOR_PAGE_DATA_H_
