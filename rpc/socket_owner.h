// Asks the kernel which user owns a TCP socket of this host. Thread-safe.
#ifndef BINFLEET_RPC_SOCKET_OWNER_H_
#define BINFLEET_RPC_SOCKET_OWNER_H_

#include <sys/types.h>

#include <cstdint>

#include "absl/status/statusor.h"
#include "rpc/host_port.h"

namespace binfleet {

struct SocketOwner {
  uid_t user = 0;
  uint64_t inode = 0;  // Tells the socket from a later one at the same address.
};

// Fails, and says why, on a system that cannot tell this user's sockets from those of others.
absl::Status CheckSocketOwnersKnown();

// Both take numeric hosts, and give NOT_FOUND only if no process holds such a socket.
absl::StatusOr<SocketOwner> FindPeerOwner(const HostPort& peer, const HostPort& local);
absl::StatusOr<SocketOwner> FindListenerOwner(const HostPort& address);

}  // namespace binfleet

#endif  // BINFLEET_RPC_SOCKET_OWNER_H_
