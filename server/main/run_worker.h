#ifndef BINFLEET_SERVER_MAIN_RUN_WORKER_H_
#define BINFLEET_SERVER_MAIN_RUN_WORKER_H_

#include "absl/status/status.h"
#include "server/main/lifetime.h"
#include "server/worker/worker_server.h"

namespace binfleet {

// Serves, and keeps itself registered with the coordinator, until it is time to stop.
absl::Status RunWorker(const WorkerOptions& options, Lifetime& lifetime);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_MAIN_RUN_WORKER_H_
