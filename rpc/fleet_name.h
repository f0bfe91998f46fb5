// The name under which a fleet is published. Callers send it as TLS's server name (SNI), by which a
// proxy can route, and require it of the coordinator's certificate. They learn it from a line of
// ca.crt before the certificate, where RFC 7468 allows any text.
#ifndef BINFLEET_RPC_FLEET_NAME_H_
#define BINFLEET_RPC_FLEET_NAME_H_

#include <string>

#include "absl/status/statusor.h"

namespace binfleet {

// The line for ca.crt. Fails unless the name is a DNS name outside .binfleet.
absl::StatusOr<std::string> FleetNameLine(const std::string& name);

// From the text of ca.crt. Empty if that has no such line.
absl::StatusOr<std::string> FindFleetName(const std::string& authority);

}  // namespace binfleet

#endif  // BINFLEET_RPC_FLEET_NAME_H_
