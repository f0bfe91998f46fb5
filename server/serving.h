// What both kinds of server do with gRPC.
#ifndef BINFLEET_SERVER_SERVING_H_
#define BINFLEET_SERVER_SERVING_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/waiting.h"
#include "grpcpp/server.h"
#include "grpcpp/server_context.h"

namespace binfleet {

// Serves until it is destroyed, with health checks and reflection.
class Server {
 public:
  static absl::StatusOr<std::unique_ptr<Server>> Start(const std::string& listen,
                                                       const std::vector<grpc::Service*>& services,
                                                       int max_message_bytes);
  ~Server();

  // With the port that was chosen.
  const std::string& address() const { return address_; }

 private:
  Server() = default;

  std::unique_ptr<grpc::Server> server_;
  std::string address_;
};

grpc::Status ToGrpc(const absl::Status& status);

// Moves a result into the answer.
template <typename Message>
grpc::Status Answer(absl::StatusOr<Message> result, Message* answer) {
  if (!result.ok()) return ToGrpc(result.status());
  *answer = *std::move(result);
  return grpc::Status::OK;
}

absl::Status CallerLeft();

// Waits for as long as the caller does.
KeepWaiting WhileCalled(const grpc::ServerContext* context);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_SERVING_H_
