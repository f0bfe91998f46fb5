#include "server/coordinator/cluster/local_process.h"

#include <utility>

#include "rpc/socket_owner.h"

namespace binfleet {

std::optional<LocalProcess> LocalProcess::ListeningAt(const std::string& address) {
  for (const HostPort& numeric : HostPort::Parse(address).value_or(HostPort()).Loopbacks()) {
    const absl::StatusOr<SocketOwner> owner = FindListenerOwner(numeric);
    if (owner.ok()) return LocalProcess(numeric, owner->inode);
  }
  return std::nullopt;
}

LocalProcess::LocalProcess(HostPort address, uint64_t inode)
    : address_(std::move(address)), inode_(inode) {}

bool LocalProcess::HasEnded() const {
  const absl::StatusOr<SocketOwner> owner = FindListenerOwner(address_);
  return owner.ok() ? owner->inode != inode_ : absl::IsNotFound(owner.status());
}

}  // namespace binfleet
