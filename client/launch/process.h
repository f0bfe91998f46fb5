#ifndef BINFLEET_CLIENT_LAUNCH_PROCESS_H_
#define BINFLEET_CLIENT_LAUNCH_PROCESS_H_

#include <sys/types.h>

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace binfleet {

// A daemon that this process started. Destroying the object stops it.
class Process {
 public:
  // `environment` holds NAME=VALUE pairs to add, for names that are not set already. No
  // BINFLEET_ variable is passed on: it would be a client's token, or a flag for another fleet.
  static absl::StatusOr<std::unique_ptr<Process>> Start(std::vector<std::string> command,
                                                        std::vector<std::string> environment = {});

  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  // Waits for the line "ready HOST:PORT", and returns the address. It fails with UNAVAILABLE if a
  // worker says that it cannot use its device.
  absl::StatusOr<std::string> AwaitReady();

  pid_t pid() const { return pid_; }
  bool Running();
  void Signal(int signal);

 private:
  Process(pid_t pid, int output);

  const pid_t pid_;
  const int output_;
  bool reaped_ = false;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_LAUNCH_PROCESS_H_
