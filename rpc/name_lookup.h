// Resolves host names as the system does. gRPC's own resolver, c-ares, ignores nsswitch.conf, and
// only a variable of the whole process could turn it off.
#ifndef BINFLEET_RPC_NAME_LOOKUP_H_
#define BINFLEET_RPC_NAME_LOOKUP_H_

#include <future>
#include <string>

#include "absl/status/statusor.h"

namespace binfleet {

// Gives a gRPC target that lists numeric addresses, or UNAVAILABLE if the name has none.
using NameLookup = std::shared_future<absl::StatusOr<std::string>>;

// Takes HOST:PORT, and returns at once. Since getaddrinfo cannot be interrupted, a name gets a
// thread, for which nobody has to wait.
NameLookup StartLookup(const std::string& address);

}  // namespace binfleet

#endif  // BINFLEET_RPC_NAME_LOOKUP_H_
