#include "server/rpc/same_user_calls.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_replace.h"
#include "core/status.h"
#include "grpc/grpc_security.h"
#include "rpc/same_user.h"

namespace binfleet {
namespace {

// gRPC does not say when a connection ends, so all are forgotten, and checked again, at this many.
constexpr size_t kMaxAdmittedConnections = 16384;

// Takes "ipv4:127.0.0.1:5000" or "ipv6:%5B::1%5D:5000".
absl::StatusOr<HostPort> ParseGrpcPeer(const std::string& peer) {
  return HostPort::Parse(
      absl::StrReplaceAll(peer.substr(peer.find(':') + 1), {{"%5B", "["}, {"%5D", "]"}}));
}

}  // namespace

absl::Status SameUserCalls::Check(const grpc::ServerContextBase& call, const HostPort& listening) {
  // c_call only returns a member, but is not const.
  std::shared_ptr<grpc_auth_context> connection(
      grpc_call_auth_context(const_cast<grpc::ServerContextBase&>(call).c_call()),
      grpc_auth_context_release);
  {
    const absl::MutexLock lock(&mutex_);
    if (admitted_.contains(connection)) return absl::OkStatus();
  }
  BF_ASSIGN_OR_RETURN(const HostPort peer, ParseGrpcPeer(call.peer()));
  // gRPC does not give a call's local address. Of localhost's two, it is that of the peer's family.
  const std::vector<HostPort> locals = listening.Loopbacks();
  BF_RETURN_IF_ERROR(
      CheckCallerIsSameUser(peer, peer.host.starts_with('[') ? locals.back() : locals.front()));
  const absl::MutexLock lock(&mutex_);
  if (admitted_.size() >= kMaxAdmittedConnections) admitted_.clear();
  if (connection != nullptr) admitted_.insert(std::move(connection));
  return absl::OkStatus();
}

}  // namespace binfleet
