#ifndef BINFLEET_SERVER_MONITOR_METRICS_H_
#define BINFLEET_SERVER_MONITOR_METRICS_H_

#include <string>
#include <vector>

#include "server/coordinator/service/coordinator.h"

namespace binfleet {

// In Prometheus's text format: the metrics of the fleet, and those of these books.
std::string FormatMetrics(const Coordinator& coordinator, const std::vector<BookPtr>& books);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_MONITOR_METRICS_H_
