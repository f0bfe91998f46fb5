#ifndef BINFLEET_SERVER_COORDINATOR_LOG_LOG_START_H_
#define BINFLEET_SERVER_COORDINATOR_LOG_LOG_START_H_

#include <algorithm>
#include <cstdint>
#include <span>

namespace binfleet {

// Where one run of a lead began. The first one's incarnation is the fleet's id.
struct LogStart {
  uint64_t position;
  uint64_t incarnation;
};

// Whether a log with these starts has a position that was durable in `run`. If not, it has lost
// acknowledged entries, or another lead has taken it over since.
inline bool HasPosition(std::span<const LogStart> starts, uint64_t run, uint64_t position) {
  const auto start = std::ranges::find(starts, run, &LogStart::incarnation);
  return start != starts.end() && (start + 1 == starts.end() || position < (start + 1)->position);
}

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_LOG_LOG_START_H_
