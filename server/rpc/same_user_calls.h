#ifndef BINFLEET_SERVER_RPC_SAME_USER_CALLS_H_
#define BINFLEET_SERVER_RPC_SAME_USER_CALLS_H_

#include <memory>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "grpcpp/server_context.h"
#include "rpc/host_port.h"

struct grpc_auth_context;

namespace binfleet {

// Admits the gRPC calls of this process's user, and asks the kernel once for each connection.
// Thread-safe.
class SameUserCalls {
 public:
  // `listening` is the server's loopback address, with the port that was chosen.
  absl::Status Check(const grpc::ServerContextBase& call, const HostPort& listening)
      ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  absl::Mutex mutex_;
  // gRPC makes an auth context for each connection. While it is held here, no later connection can
  // have its address in memory, whereas another user can take the peer's port at once.
  absl::flat_hash_set<std::shared_ptr<grpc_auth_context>> admitted_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_RPC_SAME_USER_CALLS_H_
