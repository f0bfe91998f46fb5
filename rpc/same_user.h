// Without credentials, both ends of a loopback connection must belong to one user.
#ifndef BINFLEET_RPC_SAME_USER_H_
#define BINFLEET_RPC_SAME_USER_H_

#include "absl/status/statusor.h"
#include "rpc/host_port.h"

namespace binfleet {

// For a server: PERMISSION_DENIED unless this process's user holds the end at `peer` of the
// connection to `local`. Both are numeric.
absl::Status CheckCallerIsSameUser(const HostPort& peer, const HostPort& local);

// For a caller: PERMISSION_DENIED if another user listens at a loopback address, unless that is
// root or BINFLEET_FLEET_OWNER. False if no listener is to be seen there yet.
absl::StatusOr<bool> CheckListenerIsSameUser(const HostPort& address);

}  // namespace binfleet

#endif  // BINFLEET_RPC_SAME_USER_H_
