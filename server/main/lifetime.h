#ifndef BINFLEET_SERVER_MAIN_LIFETIME_H_
#define BINFLEET_SERVER_MAIN_LIFETIME_H_

#include <sys/types.h>

#include <csignal>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/time/time.h"
#include "server/rpc/serving_options.h"
#include "server/storage/directory.h"

namespace binfleet {

// Tells a daemon's main thread when to stop: on SIGINT or SIGTERM, or once `parent` has ended.
// Make it before any thread, so that they all leave these signals to it.
class Lifetime {
 public:
  // A `parent` of 0 is not watched.
  explicit Lifetime(pid_t parent);

  // Sleeps, and returns false as soon as it is time to stop.
  bool Sleep(absl::Duration duration);

 private:
  const pid_t parent_;
  sigset_t signals_{};
};

// Opens the coordinator's --data-dir or its default, or gives null for --in-memory. The log says
// which.
absl::StatusOr<std::unique_ptr<Directory>> OpenDataDirectory(const ServingOptions& options);

// Prints the line that scripts wait for.
void AnnounceReady(const std::string& address);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_MAIN_LIFETIME_H_
