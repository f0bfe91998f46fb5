#include "rpc/same_user.h"

#include <unistd.h>

#include <cstdlib>

#include "core/status.h"
#include "rpc/socket_owner.h"

namespace binfleet {

absl::Status CheckCallerIsSameUser(const HostPort& peer, const HostPort& local) {
  const absl::StatusOr<SocketOwner> owner = FindPeerOwner(peer, local);
  if (owner.ok() && owner->user == geteuid()) return absl::OkStatus();
  if (!owner.ok() && !absl::IsNotFound(owner.status())) {
    return Annotate(owner.status(), "cannot tell which user calls");
  }
  return absl::PermissionDeniedError(absl::StrCat(
      "the fleet at ", local.text(), " serves only user ", geteuid(),
      ", who started it. Start your own on another port, as with `binfleet up --listen "
      "127.0.0.1:0`. Its owner can share it with --credentials (see `binfleet secure`), or with "
      "everybody by --insecure"));
}

absl::StatusOr<bool> CheckListenerIsSameUser(const HostPort& address) {
  if (!CheckSocketOwnersKnown().ok()) return true;  // Then only --insecure fleets start here.
  const char* trusted = std::getenv("BINFLEET_FLEET_OWNER");
  bool seen = false;
  for (const HostPort& numeric : address.Loopbacks()) {
    const absl::StatusOr<SocketOwner> owner = FindListenerOwner(numeric);
    if (absl::IsNotFound(owner.status())) continue;
    BF_RETURN_IF_ERROR(Annotate(owner.status(), "cannot tell who listens at ", numeric.text()));
    seen = true;
    // Root can read the data anyway, and forwards the ports of containers.
    if (owner->user == geteuid() || owner->user == 0) continue;
    if (trusted != nullptr && absl::StrCat(owner->user) == trusted) continue;
    return absl::PermissionDeniedError(absl::StrCat(
        "nothing was sent to ", address.text(), ", where user ", owner->user,
        " listens. Start your own fleet on another port, as with `binfleet up --listen "
        "127.0.0.1:0`. To use theirs, name its ca.crt in BINFLEET_TLS_CA, or if it is --insecure "
        "set BINFLEET_FLEET_OWNER=",
        owner->user));
  }
  return seen;
}

}  // namespace binfleet
