#ifndef BINFLEET_CLIENT_LAUNCH_LOCAL_FLEET_H_
#define BINFLEET_CLIENT_LAUNCH_LOCAL_FLEET_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/launch/process.h"
#include "kernels/device/device.h"

namespace binfleet {

struct LocalFleetOptions {
  int workers = 2;
  // "auto", "cpu", "cuda" (the host's GPUs in turn) or "cuda:N". "auto" is "cuda", but passes
  // over a GPU that cannot be used, says why on stderr, and takes the CPU if none is left.
  std::string device = "auto";
  std::string listen = "127.0.0.1:0";
  // Empty keeps nothing. Every worker that still has a folder of format 1 in it is started, even if
  // that makes more than `workers`.
  std::string data_dir;
  // The folder of the store. Empty means that it is in `data_dir`.
  std::string store;
  // The folder that `binfleet secure` made. Without it, serving other users or listening beyond
  // loopback takes `insecure`.
  std::string credentials;
  bool insecure = false;
  // For each worker. 0 shares `memory_share` of each device among the workers on it.
  uint64_t memory_bytes = 0;
  double memory_share = 0.8;
  std::string log_level = "info";
  // The path of binfleetd, or a name to find on PATH. Empty means beside this program.
  std::string daemon;
  // More flags for `binfleetd coordinator`.
  std::vector<std::string> coordinator_flags;
};

// A coordinator and its workers as child processes. They end with this object, or with this
// process however it ends.
class LocalFleet {
 public:
  // Returns once every worker has registered.
  static absl::StatusOr<std::unique_ptr<LocalFleet>> Start(const LocalFleetOptions& options);

  ~LocalFleet();

  const std::string& address() const { return address_; }

  // Fails once the coordinator, or the last of the workers, has ended.
  absl::Status CheckRunning();

  Process& coordinator() { return *coordinator_; }
  Process& worker(size_t i) { return *workers_[i]; }

 private:
  LocalFleet() = default;

  absl::Status StartWorkers(const LocalFleetOptions& options, std::vector<Device> gpus);

  std::string address_;
  bool durable_ = false;
  std::unique_ptr<Process> coordinator_;
  std::vector<std::unique_ptr<Process>> workers_;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_LAUNCH_LOCAL_FLEET_H_
