// What both kinds of server do with gRPC.
#ifndef BINFLEET_SERVER_RPC_SERVER_H_
#define BINFLEET_SERVER_RPC_SERVER_H_

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "grpcpp/server.h"
#include "server/rpc/service.h"

namespace binfleet {

// Serves until it is destroyed, with health checks for no token and reflection for any.
class Server {
 public:
  static absl::StatusOr<std::unique_ptr<Server>> Start(Authenticator& authenticator,
                                                       const std::vector<Service*>& services,
                                                       int max_message_bytes);
  ~Server();

  // With the port that was chosen.
  const std::string& address() const { return address_; }

  // The health check answers NOT_SERVING until this is called.
  void SetReady() { ready_ = true; }

 private:
  Server() = default;

  std::atomic<bool> ready_ = false;
  std::unique_ptr<Service> health_;
  std::unique_ptr<grpc::Server> server_;
  std::string address_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_RPC_SERVER_H_
