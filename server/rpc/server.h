// The gRPC server of both kinds of daemon.
#ifndef BINFLEET_SERVER_RPC_SERVER_H_
#define BINFLEET_SERVER_RPC_SERVER_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/rpc/authenticator.h"
#include "server/rpc/service.h"

namespace binfleet {

// Serves until it is destroyed, with health checks for no token and reflection for any. Its
// destructor cancels the open calls, and waits until their handlers have finished them.
class Server {
 public:
  static absl::StatusOr<std::unique_ptr<Server>> Start(Authenticator& authenticator,
                                                       std::vector<const Service*> services,
                                                       int max_message_bytes);
  ~Server();

  // With the port that was chosen.
  const std::string& address() const;

  // The health check answers NOT_SERVING until this is called.
  void SetReady();

 private:
  struct Parts;

  explicit Server(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_RPC_SERVER_H_
