#ifndef BINFLEET_SERVER_WORKER_WORKER_SERVER_H_
#define BINFLEET_SERVER_WORKER_WORKER_SERVER_H_

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "kernels/device/device.h"
#include "server/rpc/serving_options.h"
#include "server/storage/directory.h"

namespace binfleet {

struct WorkerOptions {
  std::string coordinator;
  ServingOptions serving = {.listen = "127.0.0.1:0"};
  std::string advertise;  // Empty means the address that it listens on.
  std::string store;      // Empty reaches it through the coordinator.
  std::string device = "auto";
  BackendOptions backend = {.claim_memory = true};
};

// A worker that serves until it is destroyed.
class WorkerServer {
 public:
  // `directory` may hold checkpoints of format 1. It is null, or outlives the worker.
  static absl::StatusOr<std::unique_ptr<WorkerServer>> Start(const WorkerOptions& options,
                                                             Directory* directory);
  ~WorkerServer();

  const std::string& address() const;
  bool joined() const;     // It has been in the fleet at some time.
  bool dismissed() const;  // It has been drained.

  // Registers, or sends a heartbeat. After an error the worker cannot go on.
  absl::Status Tick();

  // See Registration::AskToLeave. No Tick may follow.
  bool AskToLeave(bool at_once);

 private:
  struct Parts;

  explicit WorkerServer(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_WORKER_WORKER_SERVER_H_
