#ifndef BINFLEET_SERVER_RPC_SERVER_CALL_H_
#define BINFLEET_SERVER_RPC_SERVER_CALL_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "core/cancel_check.h"
#include "rpc/byte_buffer.h"
#include "rpc/channel.h"
#include "server/rpc/token_table.h"

namespace binfleet {

// A request that has arrived, and is still serialized. False if the client has closed its side of
// the call, or has left.
class ReceivedMessage {
 public:
  ReceivedMessage() = default;
  explicit ReceivedMessage(std::shared_ptr<grpc::ByteBuffer> bytes) : bytes_(std::move(bytes)) {}

  explicit operator bool() const { return bytes_ != nullptr; }
  size_t size() const { return bytes_ == nullptr ? 0 : bytes_->Length(); }
  // Returns whether there is a message, and it is well formed.
  bool Parse(google::protobuf::MessageLite& message) const {
    return bytes_ != nullptr && ParseBytes(*bytes_, message);
  }

 private:
  std::shared_ptr<grpc::ByteBuffer> bytes_;
};

absl::Status CallerLeft();

// One call, as its handler sees it. Nothing here blocks, so a call that waits takes no thread.
// The callbacks run on gRPC's threads, and must not block either.
//
// At most one Read and one Write may be outstanding. Finish or Reply must come exactly once, with
// no Write outstanding, and nothing may be started after it.
class ServerCall {
 public:
  virtual ~ServerCall() = default;

  virtual const Caller& caller() const = 0;
  virtual size_t max_answer_bytes() const = 0;

  // Fails once the client has left, and just before its deadline, so that the client still hears
  // what was being waited for. It stays valid after the call has ended.
  virtual CancelCheck cancel_check() const = 0;
  virtual bool has_deadline() const = 0;

  virtual void Read(std::function<void(ReceivedMessage)> done) = 0;
  // Fails if the client has left, or if the answer passes max_answer_bytes.
  virtual void Write(const Packet& answer, std::function<void(absl::Status)> done) = 0;

  virtual void Finish(const absl::Status& status) = 0;
  // Sends the only answer together with the status.
  virtual void Reply(const google::protobuf::MessageLite& answer) = 0;

  template <typename Answer>
  void Reply(const absl::StatusOr<Answer>& answer) {
    answer.ok() ? Reply(*answer) : Finish(answer.status());
  }
};

using CallPtr = std::shared_ptr<ServerCall>;

}  // namespace binfleet

#endif  // BINFLEET_SERVER_RPC_SERVER_CALL_H_
