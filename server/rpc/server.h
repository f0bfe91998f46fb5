// The gRPC server of both kinds of daemon.
#ifndef BINFLEET_SERVER_RPC_SERVER_H_
#define BINFLEET_SERVER_RPC_SERVER_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/rpc/authenticator.h"
#include "server/rpc/routes.h"
#include "server/rpc/service.h"

namespace binfleet {

class CompletionQueues;

// Serves until it is stopped or destroyed, with health checks for no token and reflection for any.
class Server {
 public:
  // With no services, calls get UNAVAILABLE until it has some.
  static absl::StatusOr<std::unique_ptr<Server>> Start(Authenticator& authenticator,
                                                       std::vector<const Service*> services,
                                                       int max_message_bytes);
  ~Server();

  // With the port that was chosen.
  const std::string& address() const;

  // The health check answers NOT_SERVING until this is called.
  void SetReady();

  // Serves these from now on, and aborts the calls to the earlier ones with `cause`. Those services
  // must live until the result's calls have ended.
  std::shared_ptr<Routes> Replace(std::vector<const Service*> services, const absl::Status& cause);
  // Cancels the open calls, and waits until their handlers have finished them.
  void Stop();

  // For outgoing calls, which must end before the server is destroyed.
  CompletionQueues& queues();

 private:
  struct Parts;

  explicit Server(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

// The address at which other daemons can call this one. `advertise` is the flag, and may be empty.
absl::StatusOr<std::string> AdvertisedAddress(const std::string& listening,
                                              const std::string& advertise, const char* role);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_RPC_SERVER_H_
