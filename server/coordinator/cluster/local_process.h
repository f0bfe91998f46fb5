#ifndef BINFLEET_SERVER_COORDINATOR_CLUSTER_LOCAL_PROCESS_H_
#define BINFLEET_SERVER_COORDINATOR_CLUSTER_LOCAL_PROCESS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "rpc/host_port.h"

namespace binfleet {

// A worker's process on this host, known by the socket that it listens on. The kernel keeps that
// while the process is stopped or swapped out, and closes it when the process ends.
class LocalProcess {
 public:
  // Empty unless `address` is on loopback, and the kernel shows what listens there.
  static std::optional<LocalProcess> ListeningAt(const std::string& address);

  // False in doubt, since a worker that is given up loses its cells.
  bool HasEnded() const;

 private:
  LocalProcess(HostPort address, uint64_t inode);

  HostPort address_;
  uint64_t inode_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_CLUSTER_LOCAL_PROCESS_H_
