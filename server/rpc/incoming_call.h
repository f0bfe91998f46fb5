#ifndef BINFLEET_SERVER_RPC_INCOMING_CALL_H_
#define BINFLEET_SERVER_RPC_INCOMING_CALL_H_

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/synchronization/mutex.h"
#include "grpcpp/generic/async_generic_service.h"
#include "server/rpc/authenticator.h"
#include "server/rpc/completion_queues.h"
#include "server/rpc/routes.h"
#include "server/rpc/watchdog.h"

namespace binfleet {

// One call that a daemon serves. It checks the caller, and only then reads the request and starts
// the method. Generated services would read a stranger's request first, however large.
class IncomingCall final : public ServerCall, public std::enable_shared_from_this<IncomingCall> {
 public:
  // All must outlive the calls.
  struct Host {
    grpc::AsyncGenericService& service;
    CompletionQueues& queues;
    Authenticator& authenticator;
    Watchdog& watchdog;
    // Those that should serve the method with this path.
    std::function<std::shared_ptr<Routes>(const std::string&)> find_routes;
  };

  // Takes one call after another on this queue, until the server is shut down.
  static void Listen(const Host& host, grpc::ServerCompletionQueue& queue);

  explicit IncomingCall(const Host& host) : host_(host) {}

  const Caller& caller() const override { return caller_; }
  const CallHeaders& headers() const override { return headers_; }
  CancelCheck cancel_check() const override;

  void Read(std::function<void(ReceivedMessage)> done) override;
  void WriteBytes(const grpc::ByteBuffer& answer, std::function<void(absl::Status)> done) override;
  void Finish(const absl::Status& status) override;
  void Reply(const google::protobuf::MessageLite& answer) override;
  void Abort(const absl::Status& cause) override;
  void OnCancel(std::function<void()> cancel) override;

 private:
  // It goes when the call ends, however long handlers keep the rest.
  struct Stream {
    grpc::GenericServerContext context;
    grpc::GenericServerAsyncReaderWriter messages{&context};
    grpc::ByteBuffer request;
    std::optional<Watchdog::Timer> timer;
    StreamLimit::Permit permit;
  };

  // The tag of an operation, which keeps the stream until `done` has run.
  void* Begin(std::function<void(bool)> done) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Ends one of the `uses_`.
  void Release() ABSL_LOCKS_EXCLUDED(mutex_);

  void Start();
  absl::Status Admit();
  void Dispatch(ReceivedMessage first);
  void NoteCancelled(const absl::Status& cause) ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status CheckSize(size_t answer_bytes) const;
  // The handler's last step. `answer` goes along if it is given.
  void End(const absl::Status& status, const grpc::ByteBuffer* answer) ABSL_LOCKS_EXCLUDED(mutex_);
  void SendStatus(const absl::Status& status, const grpc::ByteBuffer* answer)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Host& host_;
  std::unique_ptr<Stream> stream_ = std::make_unique<Stream>();
  // These are set before the handler starts.
  std::shared_ptr<Routes> routes_;
  const Method* method_ = nullptr;  // Null for one that is not served.
  CallHeaders headers_;
  MonotonicTime deadline_ = kNever;
  Caller caller_;

  std::atomic<bool> cancelled_ = false;
  mutable absl::Mutex mutex_;
  int uses_ ABSL_GUARDED_BY(mutex_) = 1;           // The handler, and each operation.
  bool finished_ ABSL_GUARDED_BY(mutex_) = false;  // By the handler.
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;    // No operation may begin.
  bool writing_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Status cancellation_ ABSL_GUARDED_BY(mutex_);
  std::function<void()> on_cancel_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_RPC_INCOMING_CALL_H_
