#ifndef BINFLEET_SERVER_MAIN_RUN_COORDINATOR_H_
#define BINFLEET_SERVER_MAIN_RUN_COORDINATOR_H_

#include "absl/status/status.h"
#include "server/coordinator/service/options.h"
#include "server/main/lifetime.h"

namespace binfleet {

// Runs a coordinator, and its monitor if it has one, until it is time to stop.
absl::Status RunCoordinator(CoordinatorOptions options, Lifetime& lifetime);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_MAIN_RUN_COORDINATOR_H_
