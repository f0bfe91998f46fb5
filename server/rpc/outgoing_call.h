#ifndef BINFLEET_SERVER_RPC_OUTGOING_CALL_H_
#define BINFLEET_SERVER_RPC_OUTGOING_CALL_H_

#include <functional>
#include <memory>
#include <string>

#include "grpcpp/generic/generic_stub.h"
#include "server/rpc/completion_queues.h"
#include "server/rpc/server_call.h"

namespace binfleet {

// A call to another daemon that holds no thread while it waits. At most one write and one read may
// be outstanding, and the first operation must be a write. The callbacks must not block.
class OutgoingCall : public std::enable_shared_from_this<OutgoingCall> {
 public:
  // `owner` is kept for as long as the call lives.
  OutgoingCall(std::shared_ptr<grpc::Channel> channel, CompletionQueues& queues, std::string path,
               const CallHeaders& headers, std::shared_ptr<const void> owner);

  // `done` gets false if the call has ended. Read then finds out why.
  void Write(const grpc::ByteBuffer& request, bool last, std::function<void(bool)> done);
  void CloseWrites();
  // Gives the next answer; or once there is none, an empty message or the call's error.
  void Read(std::function<void(absl::StatusOr<ReceivedMessage>)> done);
  // Thread-safe.
  void Cancel() { context_.TryCancel(); }

 private:
  void* Tag(std::function<void(bool)> done);

  const std::shared_ptr<const void> owner_;
  CompletionQueues& queues_;
  const std::string path_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
  grpc::ByteBuffer answer_;
  grpc::Status status_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_RPC_OUTGOING_CALL_H_
