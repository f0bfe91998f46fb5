#ifndef BINFLEET_SERVER_WORKER_RUN_WORKER_H_
#define BINFLEET_SERVER_WORKER_RUN_WORKER_H_

#include <string>

#include "absl/status/status.h"
#include "kernels/device.h"
#include "server/lifetime.h"
#include "server/serving_options.h"

namespace binfleet {

struct WorkerOptions {
  std::string coordinator;
  ServingOptions serving = {.listen = "127.0.0.1:0"};
  std::string advertise;  // Empty means the address that it listens on.
  std::string device = "auto";
  BackendOptions backend = {.claim_memory = true};
};

// Serves, and keeps itself registered with the coordinator, until it is time to stop.
absl::Status RunWorker(const WorkerOptions& options, Lifetime& lifetime);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_WORKER_RUN_WORKER_H_
