// Serves RPCs, each behind the right that it needs. A method cannot be served without naming one.
#ifndef BINFLEET_SERVER_RPC_SERVICE_H_
#define BINFLEET_SERVER_RPC_SERVICE_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <utility>

#include "core/cancel_check.h"
#include "core/status.h"
#include "grpcpp/impl/codegen/proto_utils.h"
#include "grpcpp/impl/service_type.h"
#include "grpcpp/support/method_handler.h"
#include "server/rpc/authenticator.h"

namespace binfleet {

struct RequiredRight {
  enum class Scope : uint8_t {
    kNamedBook,  // The book in the first request. One that names none needs all books.
    kSomeBook,   // The handler answers with only what the caller may see.
    kPublic,     // No token. The request is not read, since gRPC takes in all of one, at any size.
  };

  Right right = Right::kAdmin;
  Scope scope = Scope::kNamedBook;
};

// What a service's callers may hold.
struct CallLimits {
  StreamLimit* streams = nullptr;  // Null for the daemons' calls to each other.
  absl::Duration request;          // For the only request of a call.
  absl::Duration next_request;     // For each of a stream of them.
  absl::Duration answer;           // For the caller to take each answer.
};

absl::Status CallerLeft();

// One call, as its handler sees it.
class Rpc {
 public:
  Rpc(Authenticator& authenticator, grpc::ServerContextBase& context)
      : authenticator_(authenticator), context_(context) {}
  ~Rpc() { authenticator_.watchdog().Release(&context_); }

  const Caller& caller() const { return caller_; }

  // Waits for as long as the caller does. It ends just before a deadline, so that the caller still
  // hears what was being waited for.
  CancelCheck wait() const;
  bool has_deadline() const;

 private:
  friend class Service;

  absl::Status Admit(RequiredRight need, StreamLimit* streams);

  // Runs a blocking read or write, and has it fail if it takes longer than `limit`.
  bool Within(absl::Duration limit, const std::function<bool()>& operation);

  // The last answer and the status have yet to be taken.
  grpc::Status End(const absl::Status& status, absl::Duration limit);

  Authenticator& authenticator_;
  grpc::ServerContextBase& context_;
  Caller caller_;
  StreamLimit::Permit place_;
};

// To gRPC every method here is a stream both ways, which is the same on the wire. Otherwise it
// would wait for a request, without a time limit, before anyone had looked at the caller's token.
class Service : public grpc::Service {
 protected:
  template <typename Message>
  using Send = std::function<absl::Status(const Message&)>;
  template <typename Message>
  using Receive = std::function<bool(Message&)>;

  // `name` is a full name, such as "binfleet.v1.Fleet".
  Service(std::string name, Authenticator& authenticator, CallLimits limits)
      : name_(std::move(name)), authenticator_(authenticator), limits_(limits) {}

  // One request, one answer.
  template <typename Self, typename Request, typename Answer>
  void Serve(const char* method, RequiredRight need,
             absl::StatusOr<Answer> (Self::*handler)(const Rpc&, const Request&)) {
    Add<Request, Answer>(method, need, limits_.request,
                         [this, handler](Rpc& rpc, Request& request, auto& stream) {
                           return Reply((static_cast<Self*>(this)->*handler)(rpc, request), stream);
                         });
  }

  // One request, a stream of answers.
  template <typename Self, typename Request, typename Answer>
  void Serve(const char* method, RequiredRight need,
             absl::Status (Self::*handler)(const Rpc&, const Request&, const Send<Answer>&)) {
    Add<Request, Answer>(
        method, need, limits_.request, [this, handler](Rpc& rpc, Request& request, auto& stream) {
          return (static_cast<Self*>(this)->*handler)(rpc, request, [&](const Answer& answer) {
            const bool sent = rpc.Within(limits_.answer, [&] { return stream.Write(answer); });
            return sent ? absl::OkStatus() : CallerLeft();
          });
        });
  }

  // A stream of requests, one answer.
  template <typename Self, typename Request, typename Answer>
  void Serve(const char* method, RequiredRight need,
             absl::StatusOr<Answer> (Self::*handler)(const Rpc&, const Receive<Request>&)) {
    Add<Request, Answer>(method, need, limits_.next_request,
                         [this, handler](Rpc& rpc, Request& first, auto& stream) {
                           bool begun = false;
                           const auto receive = [&](Request& next) {
                             if (std::exchange(begun, true)) {
                               return rpc.Within(limits_.next_request,
                                                 [&] { return stream.Read(&next); });
                             }
                             next = std::move(first);
                             return true;
                           };
                           return Reply((static_cast<Self*>(this)->*handler)(rpc, receive), stream);
                         });
  }

 private:
  using Parameter = grpc::internal::MethodHandler::HandlerParameter;

  template <typename Request>
  static std::string BookOf(const Request& request) {
    if constexpr (requires { request.book().name(); }) return request.book().name();
    if constexpr (requires { request.task().book(); }) return request.task().book().name();
    return "";
  }

  template <typename Answer, typename Stream>
  static absl::Status Reply(const absl::StatusOr<Answer>& answer, Stream& stream) {
    if (answer.ok()) stream.WriteLast(*answer, {});  // It travels with the status.
    return answer.status();
  }

  template <typename Request, typename Answer, typename Body>
  void Add(const char* method, RequiredRight need, absl::Duration first_limit, Body body) {
    using Stream = grpc::ServerReaderWriter<Answer, Request>;
    const auto run = [this, need, first_limit, body](Rpc& rpc, Stream& stream) -> absl::Status {
      BF_RETURN_IF_ERROR(rpc.Admit(need, limits_.streams));
      Request request;
      if (need.scope == RequiredRight::Scope::kPublic) return body(rpc, request, stream);
      if (!rpc.Within(first_limit, [&] { return stream.Read(&request); })) {
        return Invalid("the call ended without a request, or with a malformed message");
      }
      if (need.scope == RequiredRight::Scope::kNamedBook) {
        BF_RETURN_IF_ERROR(rpc.caller().Require(need.right, BookOf(request)));
      }
      return body(rpc, request, stream);
    };
    AddHandler(method, [this, run](const Parameter& call) {
      Rpc rpc(authenticator_, *call.server_context);
      grpc::internal::TemplatedBidiStreamingHandler<Stream, false>(
          [&](grpc::ServerContext* /*context*/, Stream* stream) {
            return rpc.End(run(rpc, *stream), limits_.answer);
          })
          .RunHandler(call);
    });
  }

  void AddHandler(const char* method, std::function<void(const Parameter&)> handler);

  const std::string name_;
  Authenticator& authenticator_;
  const CallLimits limits_;
  std::deque<std::string> paths_;  // gRPC only points at them.
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_RPC_SERVICE_H_
