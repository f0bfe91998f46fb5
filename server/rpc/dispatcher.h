#ifndef BINFLEET_SERVER_RPC_DISPATCHER_H_
#define BINFLEET_SERVER_RPC_DISPATCHER_H_

#include <map>
#include <string>
#include <vector>

#include "grpcpp/generic/async_generic_service.h"
#include "server/rpc/authenticator.h"
#include "server/rpc/service.h"
#include "server/rpc/watchdog.h"

namespace binfleet {

// Takes every call from gRPC's callback API, checks its caller, and only then reads its request and
// starts its method. Generated services would read a stranger's request first, however large.
class Dispatcher final : public grpc::CallbackGenericService {
 public:
  // All must outlive the server.
  Dispatcher(Authenticator& authenticator, Watchdog& watchdog,
             const std::vector<const Service*>& services);

  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override;

 private:
  Authenticator& authenticator_;
  Watchdog& watchdog_;
  std::map<std::string, Method> methods_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_RPC_DISPATCHER_H_
