#ifndef BINFLEET_SERVER_MONITOR_METRICS_H_
#define BINFLEET_SERVER_MONITOR_METRICS_H_

#include <string>
#include <vector>

#include "server/coordinator/service/coordinator.h"

namespace binfleet {

inline constexpr char kMetricsType[] = "text/plain; version=0.0.4";

// In Prometheus's text format: the metrics of the fleet, and those of these books.
std::string FormatMetrics(const Coordinator& coordinator, const std::vector<BookPtr>& books);
// The few that a follower has.
std::string FormatMetrics(const v1::FleetStatus::Coordinator& follower);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_MONITOR_METRICS_H_
