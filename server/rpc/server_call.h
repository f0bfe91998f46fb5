#ifndef BINFLEET_SERVER_RPC_SERVER_CALL_H_
#define BINFLEET_SERVER_RPC_SERVER_CALL_H_

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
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
  // Leaves `bytes` empty.
  explicit ReceivedMessage(grpc::ByteBuffer& bytes) : bytes_(std::make_shared<grpc::ByteBuffer>()) {
    bytes_->Swap(&bytes);
  }

  explicit operator bool() const { return bytes_ != nullptr; }
  size_t size() const { return bytes_ == nullptr ? 0 : bytes_->Length(); }
  // These two need a message. The copy shares the bytes, and outlasts the Parse of this one.
  const grpc::ByteBuffer& bytes() const { return *bytes_; }
  ReceivedMessage Copy() const {
    grpc::ByteBuffer copy = *bytes_;
    return ReceivedMessage(copy);
  }

  // Returns whether there is a message, and it is well formed. It frees the bytes.
  bool Parse(google::protobuf::MessageLite& message) const {
    return bytes_ != nullptr && ParseBytes(*bytes_, message);
  }

 private:
  std::shared_ptr<grpc::ByteBuffer> bytes_;
};

absl::Status CallerLeft();
absl::Status NoRequest();

// Marks a call that a coordinator has passed on, so that none goes round in a circle.
inline constexpr char kForwardedHeader[] = "binfleet-forwarded";

// All that a coordinator passes on with a call.
struct CallHeaders {
  std::string authorization;
  size_t max_answer_bytes = 0;
  std::chrono::system_clock::time_point deadline = std::chrono::system_clock::time_point::max();
  bool forwarded = false;
};

// One call, as its handler sees it. Nothing here blocks, so a call that waits takes no thread.
// The callbacks run on gRPC's threads, and must not block either.
//
// At most one Read and one Write may be outstanding. Finish or Reply must come exactly once, with
// no Write outstanding, and a Read or a Write that follows it fails at once.
class ServerCall {
 public:
  virtual ~ServerCall() = default;

  virtual const Caller& caller() const = 0;
  virtual const CallHeaders& headers() const = 0;
  size_t max_answer_bytes() const { return headers().max_answer_bytes; }

  // Fails once the client has left, and just before its deadline, so that the client still hears
  // what was being waited for. It stays valid after the call has ended.
  virtual CancelCheck cancel_check() const = 0;
  bool has_deadline() const { return headers().deadline != CallHeaders().deadline; }
  // `cancel` runs once the client has left or the call is aborted. It replaces an earlier one.
  virtual void OnCancel(std::function<void()> cancel) = 0;

  virtual void Read(std::function<void(ReceivedMessage)> done) = 0;
  // Fails if the client has left, or if the answer passes max_answer_bytes.
  virtual void WriteBytes(const grpc::ByteBuffer& answer,
                          std::function<void(absl::Status)> done) = 0;
  void Write(const Packet& answer, std::function<void(absl::Status)> done) {
    WriteBytes(BorrowBytes({&answer, 1}), std::move(done));
  }

  virtual void Finish(const absl::Status& status) = 0;
  // Sends the only answer together with the status.
  virtual void Reply(const google::protobuf::MessageLite& answer) = 0;

  template <typename Answer>
  void Reply(const absl::StatusOr<Answer>& answer) {
    answer.ok() ? Reply(*answer) : Finish(answer.status());
  }

  // Ends the call for its client, from any thread and at any time. To the handler it looks as if
  // the client had left, and it must still finish the call.
  virtual void Abort(const absl::Status& cause) = 0;
};

using CallPtr = std::shared_ptr<ServerCall>;

}  // namespace binfleet

#endif  // BINFLEET_SERVER_RPC_SERVER_CALL_H_
