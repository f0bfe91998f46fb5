#ifndef BINFLEET_CLIENT_FORMATS_WATCHER_H_
#define BINFLEET_CLIENT_FORMATS_WATCHER_H_

#include <cstdint>
#include <functional>
#include <optional>

namespace binfleet {

// Follows long work on files. Either member may be unset; both are called on the caller's thread.
struct Watcher {
  // Returning true ends the work with CANCELLED.
  std::function<bool()> interrupted;
  // Told how many bytes of the present pass are done, and of how many, if that is known.
  std::function<void(uint64_t done, std::optional<uint64_t> total)> progress;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_WATCHER_H_
