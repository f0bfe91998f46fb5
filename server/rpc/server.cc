#include "server/rpc/server.h"

#include <atomic>
#include <chrono>
#include <optional>
#include <utility>

#include "grpc/health/v1/health.pb.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "server/rpc/incoming_call.h"
#include "server/rpc/reflection_service.h"

namespace binfleet {
namespace {

namespace health = grpc::health::v1;

// So that a burst of calls need not wait in gRPC for the next to be asked for.
constexpr int kListenersPerQueue = 32;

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
  Parts(Authenticator& authenticator, absl::Duration idle_timeout)
      : open_limits{&open_streams, idle_timeout, idle_timeout, idle_timeout},
        host{service, queues, authenticator, watchdog, std::bind_front(&Parts::FindRoutes, this)} {}

  std::shared_ptr<Routes> FindRoutes(const std::string& path) {
    if (open_routes->Find(path) != nullptr) return open_routes;
    const absl::ReaderMutexLock lock(&mutex);
    return routes;
  }

  Watchdog watchdog;
  // Calls that need no right are counted apart, so that they cannot crowd out the others.
  StreamLimit open_streams{256, "the limit for health checks and reflection"};
  CallLimits open_limits;
  HealthService health{open_limits};
  ReflectionService reflection{open_limits};
  const std::shared_ptr<Routes> open_routes =
      std::make_shared<Routes>(std::vector<const Service*>{&health, &reflection});
  absl::Mutex mutex;
  std::shared_ptr<Routes> routes ABSL_GUARDED_BY(mutex);
  grpc::AsyncGenericService service;
  grpc::ServerBuilder builder;
  CompletionQueues queues{builder};
  const IncomingCall::Host host;
  std::unique_ptr<grpc::Server> server;
  std::string address;
};

absl::StatusOr<std::unique_ptr<Server>> Server::Start(Authenticator& authenticator,
                                                      std::vector<const Service*> services,
                                                      int max_message_bytes) {
  const absl::Duration idle_timeout = absl::Seconds(authenticator.options().idle_timeout_seconds);
  std::unique_ptr<Server> self(new Server(std::make_unique<Parts>(authenticator, idle_timeout)));
  Parts* const parts = self->parts_.get();
  const std::string& listen = authenticator.options().listen;
  grpc::ServerBuilder& builder = parts->builder;
  builder.AddListeningPort(listen, authenticator.listening(), &authenticator.address().port);
  // Otherwise a second daemon would silently share the port.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.SetMaxReceiveMessageSize(max_message_bytes);
  // gRPC inflates a message whole before it looks at its size.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  LimitConnections(builder, idle_timeout);

  builder.RegisterAsyncGenericService(&parts->service);
  self->Replace(std::move(services), absl::OkStatus());
  parts->server = builder.BuildAndStart();
  if (parts->server == nullptr) {
    return absl::UnavailableError(absl::StrCat(
        "cannot listen on ", listen, ": the port is taken, or the address is not this host's"));
  }
  parts->address = authenticator.address().text();
  for (const auto& queue : parts->queues.all()) {
    for (int i = 0; i < kListenersPerQueue; ++i) IncomingCall::Listen(parts->host, *queue);
  }
  parts->queues.Start();
  return self;
}

Server::Server(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

Server::~Server() {
  Stop();
  parts_->queues.AwaitOperations();
}

void Server::Stop() {
  if (parts_->server == nullptr) return;
  parts_->server->Shutdown(
      gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_millis(200, GPR_TIMESPAN)));
  for (const std::shared_ptr<Routes>& routes : {parts_->open_routes, parts_->FindRoutes("")}) {
    routes->Close(absl::UnavailableError("it is stopping"));
    routes->AwaitCalls();
  }
}

std::shared_ptr<Routes> Server::Replace(std::vector<const Service*> services,
                                        const absl::Status& cause) {
  auto routes = std::make_shared<Routes>(services);
  if (services.empty()) routes->Close(absl::UnavailableError("it is starting"));
  services.push_back(&parts_->health);
  parts_->reflection.SetServices(services);
  {
    const absl::MutexLock lock(&parts_->mutex);
    parts_->routes.swap(routes);
  }
  if (routes != nullptr) routes->Close(cause);
  return routes;
}

CompletionQueues& Server::queues() { return parts_->queues; }

const std::string& Server::address() const { return parts_->address; }
void Server::SetReady() { parts_->health.SetReady(); }

absl::StatusOr<std::string> AdvertisedAddress(const std::string& listening,
                                              const std::string& advertise, const char* role) {
  BF_ASSIGN_OR_RETURN(const HostPort bound, HostPort::Parse(listening));
  if (!advertise.empty()) {
    BF_ASSIGN_OR_RETURN(HostPort given, HostPort::Parse(advertise));
    if (given.port == 0) given.port = bound.port;
    return given.text();
  }
  if (bound.host == "0.0.0.0" || bound.host == "[::]") {
    return Invalid("a ", role, " that listens on every interface needs --advertise HOST:PORT");
  }
  return listening;
}

}  // namespace binfleet
