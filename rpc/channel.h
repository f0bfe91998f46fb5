// The calling side of gRPC, for clients and servers alike. Every wait here can be interrupted,
// which the blocking stubs do not allow, and no gRPC header is needed to use it.
#ifndef BINFLEET_RPC_CHANNEL_H_
#define BINFLEET_RPC_CHANNEL_H_

#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "core/cancel_check.h"
#include "rpc/credentials.h"
#include "rpc/packet.h"

namespace grpc {
class Channel;
class Status;
}  // namespace grpc

namespace google::protobuf {
class MessageLite;
}

namespace binfleet {

// The header with which a call raises the limit on its answers. See fleet.proto.
inline constexpr char kMaxAnswerHeader[] = "binfleet-max-answer-bytes";

Packet Pack(const google::protobuf::MessageLite& message);

// What a call of the method with this path has ended with.
absl::Status FromPeer(const grpc::Status& status, const std::string& method);

// One call of any kind. Destroying it before it has ended cancels it.
class Call {
 public:
  Call(Call&&) noexcept;
  Call& operator=(Call&&) noexcept;
  ~Call();

  // Both return false once the call has ended, or has no more answers; Finish then says why.
  bool Write(const Packet& packet, bool last) { return Write({&packet, 1}, last); }
  bool Write(std::span<const Packet> pieces, bool last);  // Of one message.
  bool Read(google::protobuf::MessageLite& message);

  absl::Status Finish();

  // Reads the only answer, and finishes.
  absl::Status FinishWith(google::protobuf::MessageLite& answer);

 private:
  friend class Channel;
  class Impl;

  explicit Call(std::unique_ptr<Impl> impl);
  explicit Call(absl::Status refusal);

  std::unique_ptr<Impl> impl_;  // Null for a call that never started.
  absl::Status refusal_;
};

// A connection of its own to one service, made when first needed. Thread-safe.
class Channel {
 public:
  // `service` is a full name, such as "binfleet.v1.Fleet". With TLS, the peer must have the
  // certificate of the role that serves it. Without, a token goes to loopback only, and
  // nothing goes to another user who listens there.
  Channel(std::string address, std::string service, Credentials credentials);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  const std::string& address() const { return address_; }
  const Credentials& credentials() const { return credentials_; }

  // For one asynchronous call of a daemon, which never forks. It may wait for a name to resolve.
  absl::StatusOr<std::shared_ptr<grpc::Channel>> Connect() const;

  // Later calls take a new connection. Those that are open keep theirs.
  void Reconnect() const;

  Call Start(const char* method, CancelCheck wait) const;

  // Starts a call that has one request.
  Call Send(const char* method, const google::protobuf::MessageLite& request,
            CancelCheck wait) const;

  absl::Status Unary(const char* method, const google::protobuf::MessageLite& request,
                     google::protobuf::MessageLite& answer, CancelCheck wait) const {
    return Send(method, request, std::move(wait)).FinishWith(answer);
  }

 private:
  const std::string address_;
  const std::string service_;
  Credentials credentials_;
};

}  // namespace binfleet

#endif  // BINFLEET_RPC_CHANNEL_H_
