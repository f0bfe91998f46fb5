#include "server/rpc/server.h"

#include <atomic>
#include <chrono>
#include <optional>
#include <utility>

#include "absl/strings/match.h"
#include "grpc/health/v1/health.pb.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "grpcpp/support/server_interceptor.h"
#include "server/rpc/dispatcher.h"

namespace binfleet {
namespace {

namespace experimental = grpc::experimental;
namespace health = grpc::health::v1;

// What the calls that need no right share.
struct PublicCalls {
  Authenticator& authenticator;
  Watchdog& watchdog;
  absl::Duration idle_timeout = absl::Seconds(authenticator.options().idle_timeout_seconds);
  // Counted apart, so that they cannot crowd out the others.
  StreamLimit streams{256, "the limit for health checks and reflection"};
};

// gRPC's own would take in a stranger's request, however large or slow.
class HealthService final : public Service {
 public:
  explicit HealthService(PublicCalls& calls)
      : Service("grpc.health.v1.Health",
                {.streams = &calls.streams, .answer = calls.idle_timeout}) {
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

// Reflection's handler is gRPC's, so its calls are checked, counted and timed from outside. From
// there a call can only be cancelled.
class ReflectionLimit final : public experimental::Interceptor {
 public:
  struct Factory final : experimental::ServerInterceptorFactoryInterface {
    explicit Factory(PublicCalls& calls) : calls(calls) {}
    Interceptor* CreateServerInterceptor(experimental::ServerRpcInfo* call) override {
      if (call->method() == nullptr || !absl::StartsWith(call->method(), "/grpc.reflection.")) {
        return nullptr;
      }
      return new ReflectionLimit(calls, *call->server_context());
    }
    PublicCalls& calls;
  };

  ReflectionLimit(PublicCalls& calls, grpc::ServerContextBase& call) : calls_(calls), call_(call) {}

  void Intercept(experimental::InterceptorBatchMethods* batch) override {
    using Hook = experimental::InterceptionHookPoints;
    if (batch->QueryInterceptionHookPoint(Hook::POST_RECV_INITIAL_METADATA)) {
      Authenticator& authenticator = calls_.authenticator;
      if (authenticator.CheckUser(call_).ok() && authenticator.Identify(call_).ok()) {
        permit_ = calls_.streams.Take();
      }
      if (!permit_.ok()) call_.TryCancel();
      timer_.emplace(calls_.watchdog, call_).Start(calls_.idle_timeout);
    }
    if (batch->QueryInterceptionHookPoint(Hook::PRE_SEND_STATUS)) timer_.reset();
    batch->Proceed();
  }

 private:
  PublicCalls& calls_;
  grpc::ServerContextBase& call_;
  absl::StatusOr<StreamLimit::Permit> permit_;
  std::optional<Watchdog::Timer> timer_;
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
  explicit Parts(Authenticator& authenticator) : public_calls{authenticator, watchdog} {}

  Watchdog watchdog;
  PublicCalls public_calls;
  HealthService health{public_calls};
  std::optional<Dispatcher> dispatcher;
  std::unique_ptr<grpc::Server> server;
  std::string address;
};

absl::StatusOr<std::unique_ptr<Server>> Server::Start(Authenticator& authenticator,
                                                      std::vector<const Service*> services,
                                                      int max_message_bytes) {
  auto parts = std::make_unique<Parts>(authenticator);
  const std::string& listen = authenticator.options().listen;
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  builder.AddListeningPort(listen, authenticator.listening(), &authenticator.address().port);
  // Otherwise a second daemon would silently share the port.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.SetMaxReceiveMessageSize(max_message_bytes);
  // gRPC inflates a message whole before it looks at its size.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  LimitConnections(builder, parts->public_calls.idle_timeout);
  std::vector<std::unique_ptr<experimental::ServerInterceptorFactoryInterface>> interceptors;
  interceptors.push_back(std::make_unique<ReflectionLimit::Factory>(parts->public_calls));
  builder.experimental().SetInterceptorCreators(std::move(interceptors));

  services.push_back(&parts->health);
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
