#ifndef BINFLEET_SERVER_COORDINATOR_RUN_COORDINATOR_H_
#define BINFLEET_SERVER_COORDINATOR_RUN_COORDINATOR_H_

#include "absl/status/status.h"
#include "server/coordinator/options.h"
#include "server/lifetime.h"

namespace binfleet {

// Serves until it is time to stop.
absl::Status RunCoordinator(const CoordinatorOptions& options, Lifetime& lifetime);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_RUN_COORDINATOR_H_
