// Serves RPCs, each behind the right that it needs. A method cannot be served without naming one.
#ifndef BINFLEET_SERVER_RPC_SERVICE_H_
#define BINFLEET_SERVER_RPC_SERVICE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <utility>

#include "core/status.h"
#include "server/rpc/server_call.h"
#include "server/rpc/stream_limit.h"
#include "server/runtime/executor.h"

namespace binfleet {

struct RequiredRight {
  enum class Scope : uint8_t {
    kNamedBook,  // The book in the first request. One that names none needs all books.
    kSomeBook,   // The handler answers with only what the caller may see.
    kAnyToken,   // No right is needed.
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

struct MethodOptions {
  bool streams_requests = false;
  // A smaller first request is handled on gRPC's thread, which saves waking another.
  size_t inline_bytes = 0;
  // The handler starts only after the service's Confirmation. It needs an executor.
  bool confirms_first = false;
};

// Finds out whether a service still speaks for the fleet, and tells `done`, which does not block.
// If a service has one, no refusal of its handlers is sent before it.
using Confirmation = std::function<void(std::function<void(absl::Status)> done)>;

struct Method {
  RequiredRight right;
  const CallLimits* limits;
  const Confirmation* confirmation;
  MethodOptions options;
  Executor* executor;  // Null runs `start` on gRPC's thread, where it must not block.
  std::function<void(const CallPtr&, const ReceivedMessage& first)> start;
};

// A table of methods. Its handlers get calls whose caller has the method's right.
class Service {
 public:
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;

  const std::map<std::string, Method>& methods() const { return methods_; }  // By path.
  const std::string& name() const { return name_; }

 protected:
  template <typename Message>
  using Send = std::function<absl::Status(const Message&)>;
  template <typename Message>
  using Receive = std::function<bool(Message&)>;

  // `name` is a full name, such as "binfleet.v1.Fleet".
  Service(std::string name, CallLimits limits, Confirmation confirmation = nullptr)
      : name_(std::move(name)), limits_(limits), confirmation_(std::move(confirmation)) {}
  ~Service() = default;

  // The handler gets the first request unparsed, and must check the right over its book itself.
  void ServeBytes(const std::string& method, RequiredRight right, Executor* executor,
                  MethodOptions options,
                  std::function<void(const CallPtr&, const ReceivedMessage&)> start) {
    methods_[absl::StrCat("/", name_, "/", method)] = {right,   &limits_, &confirmation_,
                                                       options, executor, std::move(start)};
  }

  // The handler takes the call over, and finishes it whenever it likes.
  template <typename Self, typename Request>
  void Serve(const char* method, RequiredRight right, Executor* executor,
             void (Self::*handler)(const CallPtr&, const Request&), MethodOptions options = {}) {
    Add<Request>(method, right, executor, options,
                 std::bind_front(handler, static_cast<Self*>(this)));
  }

  // One request, one answer.
  template <typename Self, typename Request, typename Answer>
  void Serve(const char* method, RequiredRight right, Executor* executor,
             absl::StatusOr<Answer> (Self::*handler)(const ServerCall&, const Request&),
             MethodOptions options = {}) {
    Add<Request>(method, right, executor, options,
                 [this, handler](const CallPtr& call, const Request& request) {
                   call->Reply((static_cast<Self*>(this)->*handler)(*call, request));
                 });
  }

  // The next two hold a thread while they wait for the peer, so they suit only calls between the
  // daemons. One request, a stream of answers:
  template <typename Self, typename Request, typename Answer>
  void Serve(const char* method, RequiredRight right, Executor* executor,
             absl::Status (Self::*handler)(const ServerCall&, const Request&,
                                           const Send<Answer>&)) {
    Add<Request>(method, right, executor, {},
                 [this, handler](const CallPtr& call, const Request& request) {
                   const auto send = [&](const Answer& one) { return WriteAndWait(*call, one); };
                   call->Finish((static_cast<Self*>(this)->*handler)(*call, request, send));
                 });
  }

  // A stream of requests, one answer.
  template <typename Self, typename Request, typename Answer>
  void Serve(const char* method, RequiredRight right, Executor* executor,
             absl::StatusOr<Answer> (Self::*handler)(const ServerCall&, const Receive<Request>&)) {
    Add<Request>(method, right, executor, {.streams_requests = true},
                 [this, handler](const CallPtr& call, Request first) {
                   bool begun = false;
                   const auto receive = [&](Request& next) {
                     if (std::exchange(begun, true)) return ReadAndWait(*call, next);
                     next = std::move(first);
                     return true;
                   };
                   call->Reply((static_cast<Self*>(this)->*handler)(*call, receive));
                 });
  }

 private:
  static bool ReadAndWait(ServerCall& call, google::protobuf::MessageLite& request);
  static absl::Status WriteAndWait(ServerCall& call, const google::protobuf::MessageLite& answer);

  template <typename Request>
  static std::string BookOf(const Request& request) {
    if constexpr (requires { request.book().name(); }) return request.book().name();
    if constexpr (requires { request.task().book(); }) return request.task().book().name();
    return "";
  }

  template <typename Request>
  static absl::Status ParseFirst(const RequiredRight& right, const ServerCall& call,
                                 const ReceivedMessage& first, Request& request) {
    if (right.scope == RequiredRight::Scope::kPublic) return absl::OkStatus();
    if (!first.Parse(request)) return NoRequest();
    if (right.scope != RequiredRight::Scope::kNamedBook) return absl::OkStatus();
    return call.caller().Require(right.right, BookOf(request));
  }

  template <typename Request, typename Handler>
  void Add(const char* method, RequiredRight right, Executor* executor, MethodOptions options,
           Handler handler) {
    const auto start = [right, handler](const CallPtr& call, const ReceivedMessage& first) {
      Request request;
      const absl::Status status = ParseFirst(right, *call, first, request);
      status.ok() ? handler(call, std::move(request)) : call->Finish(status);
    };
    ServeBytes(method, right, executor, options, start);
  }

  const std::string name_;
  const CallLimits limits_;
  const Confirmation confirmation_;
  std::map<std::string, Method> methods_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_RPC_SERVICE_H_
