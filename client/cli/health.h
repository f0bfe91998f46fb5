// `binfleet health`, for the probes of container engines, whose built-in gRPC probes lack TLS.
#ifndef BINFLEET_CLIENT_CLI_HEALTH_H_
#define BINFLEET_CLIENT_CLI_HEALTH_H_

#include <string>

#include "absl/status/status.h"

namespace binfleet {

struct HealthArguments {
  std::string role = "coordinator";  // Or "worker". Its certificate must say so.
  bool alive = false;                // Any answer will do.
  int timeout_seconds = 3;
};

absl::Status RunHealth(const std::string& address, const std::string& tls_ca,
                       const HealthArguments& arguments);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_CLI_HEALTH_H_
