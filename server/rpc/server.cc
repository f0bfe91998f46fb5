#include "server/rpc/server.h"

#include <chrono>

#include "absl/strings/match.h"
#include "grpc/health/v1/health.pb.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/server_builder.h"
#include "grpcpp/support/server_interceptor.h"

namespace binfleet {
namespace {

namespace experimental = grpc::experimental;
namespace health = grpc::health::v1;

constexpr int kMaxIdleThreads = 64;

absl::Duration IdleTimeout(const Authenticator& authenticator) {
  return absl::Seconds(authenticator.options().idle_timeout_seconds);
}

// gRPC's own would take in a stranger's request, however large or slow.
class HealthService final : public Service {
 public:
  HealthService(Authenticator& authenticator, const std::atomic<bool>& ready)
      : Service("grpc.health.v1.Health", authenticator,
                {.streams = &authenticator.public_streams(), .answer = IdleTimeout(authenticator)}),
        ready_(ready) {
    Serve("Check", {.scope = RequiredRight::Scope::kPublic}, &HealthService::Check);
  }

 private:
  absl::StatusOr<health::HealthCheckResponse> Check(const Rpc& /*rpc*/,
                                                    const health::HealthCheckRequest& /*request*/) {
    health::HealthCheckResponse answer;
    answer.set_status(ready_ ? health::HealthCheckResponse::SERVING
                             : health::HealthCheckResponse::NOT_SERVING);
    return answer;
  }

  const std::atomic<bool>& ready_;
};

// Reflection's handler is gRPC's, so its calls are checked, counted and timed from outside. From
// there a call can only be cancelled.
class ReflectionLimit final : public experimental::Interceptor {
 public:
  struct Factory final : experimental::ServerInterceptorFactoryInterface {
    explicit Factory(Authenticator& authenticator) : authenticator(authenticator) {}
    Interceptor* CreateServerInterceptor(experimental::ServerRpcInfo* call) override {
      if (call->method() == nullptr || !absl::StartsWith(call->method(), "/grpc.reflection.")) {
        return nullptr;
      }
      return new ReflectionLimit(authenticator, call->server_context());
    }
    Authenticator& authenticator;
  };

  ReflectionLimit(Authenticator& authenticator, grpc::ServerContextBase* call)
      : authenticator_(authenticator), call_(call) {}

  void Intercept(experimental::InterceptorBatchMethods* batch) override {
    using Hook = experimental::InterceptionHookPoints;
    if (batch->QueryInterceptionHookPoint(Hook::POST_RECV_INITIAL_METADATA)) {
      if (authenticator_.CheckUser(*call_).ok() && authenticator_.Identify(*call_).ok()) {
        place_ = authenticator_.public_streams().Take();
      }
      if (!place_.ok()) call_->TryCancel();
      authenticator_.watchdog().Watch(call_, IdleTimeout(authenticator_));
    }
    if (batch->QueryInterceptionHookPoint(Hook::PRE_SEND_STATUS))
      authenticator_.watchdog().Release(call_);
    batch->Proceed();
  }

 private:
  Authenticator& authenticator_;
  grpc::ServerContextBase* const call_;
  absl::StatusOr<StreamLimit::Permit> place_;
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

absl::StatusOr<std::unique_ptr<Server>> Server::Start(Authenticator& authenticator,
                                                      const std::vector<Service*>& services,
                                                      int max_message_bytes) {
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
  // By default it keeps two idle threads, and so starts one for nearly every call under load.
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, kMaxIdleThreads);
  LimitConnections(builder, IdleTimeout(authenticator));
  std::vector<std::unique_ptr<experimental::ServerInterceptorFactoryInterface>> interceptors;
  interceptors.push_back(std::make_unique<ReflectionLimit::Factory>(authenticator));
  builder.experimental().SetInterceptorCreators(std::move(interceptors));

  std::unique_ptr<Server> server(new Server);
  server->health_ = std::make_unique<HealthService>(authenticator, server->ready_);
  builder.RegisterService(server->health_.get());
  for (Service* service : services) builder.RegisterService(service);
  server->server_ = builder.BuildAndStart();
  if (server->server_ == nullptr) {
    return absl::UnavailableError(absl::StrCat(
        "cannot listen on ", listen, ": the port is taken, or the address is not this host's"));
  }
  server->address_ = authenticator.address().text();
  return server;
}

Server::~Server() {
  if (server_ != nullptr) {
    server_->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(200));
  }
}

}  // namespace binfleet
