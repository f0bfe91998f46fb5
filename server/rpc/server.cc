#include "server/rpc/server.h"

#include <atomic>
#include <chrono>
#include <optional>
#include <utility>

#include "grpc/health/v1/health.pb.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "server/rpc/dispatcher.h"
#include "server/rpc/reflection_service.h"

namespace binfleet {
namespace {

namespace health = grpc::health::v1;

// gRPC's own would take in a stranger's request, however large or slow.
class HealthService final : public Service {
 public:
  explicit HealthService(CallLimits limits) : Service("grpc.health.v1.Health", limits) {
    Serve("Check", {.scope = RequiredRight::Scope::kPublic}, nullptr, &HealthService::Check);
  }

  void SetReady() { ready_ = true; }

 private:
  absl::StatusOr<health::HealthCheckResponse> Check(const ServerCall& /*call*/,
                                                    const health::HealthCheckRequest& /*request*/) {
    health::HealthCheckResponse answer;
    answer.set_status(ready_ ? health::HealthCheckResponse::SERVING
                             : health::HealthCheckResponse::NOT_SERVING);
    return answer;
  }

  std::atomic<bool> ready_ = false;
};

void LimitConnections(grpc::ServerBuilder& builder, absl::Duration idle_timeout) {
  const int idle_ms = static_cast<int>(absl::ToInt64Milliseconds(idle_timeout));
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, idle_ms);
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, idle_ms);
  // Pings find peers whose host has gone, and the peers' own pings are no offence.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 60'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
}

}  // namespace

struct Server::Parts {
  explicit Parts(absl::Duration idle_timeout)
      : open_limits{&open_streams, idle_timeout, idle_timeout, idle_timeout} {}

  Watchdog watchdog;
  // Calls that need no right are counted apart, so that they cannot crowd out the others.
  StreamLimit open_streams{256, "the limit for health checks and reflection"};
  CallLimits open_limits;
  HealthService health{open_limits};
  std::optional<ReflectionService> reflection;
  std::optional<Dispatcher> dispatcher;
  std::unique_ptr<grpc::Server> server;
  std::string address;
};

absl::StatusOr<std::unique_ptr<Server>> Server::Start(Authenticator& authenticator,
                                                      std::vector<const Service*> services,
                                                      int max_message_bytes) {
  const absl::Duration idle_timeout = absl::Seconds(authenticator.options().idle_timeout_seconds);
  auto parts = std::make_unique<Parts>(idle_timeout);
  const std::string& listen = authenticator.options().listen;
  grpc::ServerBuilder builder;
  builder.AddListeningPort(listen, authenticator.listening(), &authenticator.address().port);
  // Otherwise a second daemon would silently share the port.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.SetMaxReceiveMessageSize(max_message_bytes);
  // gRPC inflates a message whole before it looks at its size.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  LimitConnections(builder, idle_timeout);

  services.push_back(&parts->health);
  services.push_back(&parts->reflection.emplace(services, parts->open_limits));
  builder.RegisterCallbackGenericService(
      &parts->dispatcher.emplace(authenticator, parts->watchdog, services));
  parts->server = builder.BuildAndStart();
  if (parts->server == nullptr) {
    return absl::UnavailableError(absl::StrCat(
        "cannot listen on ", listen, ": the port is taken, or the address is not this host's"));
  }
  parts->address = authenticator.address().text();
  return std::unique_ptr<Server>(new Server(std::move(parts)));
}

Server::Server(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

Server::~Server() {
  parts_->server->Shutdown(
      gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_millis(200, GPR_TIMESPAN)));
}

const std::string& Server::address() const { return parts_->address; }
void Server::SetReady() { parts_->health.SetReady(); }

}  // namespace binfleet
