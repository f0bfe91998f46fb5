// The commands that make a fleet's credentials. They need no running fleet.
#ifndef BINFLEET_CLIENT_CLI_ACCESS_COMMANDS_H_
#define BINFLEET_CLIENT_CLI_ACCESS_COMMANDS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "rpc/grants.h"

namespace binfleet {

struct SecureArguments {
  std::string folder;
  std::vector<std::string> hosts;
  std::optional<std::string> name;  // For SNI.
  int days = 3650;
};
absl::Status RunSecure(const SecureArguments& arguments);

struct TokenArguments {
  std::string folder;
  std::string name;
  Right right = Right::kRead;
  std::vector<std::string> prefixes = {""};
};
absl::Status RunToken(const TokenArguments& arguments);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_CLI_ACCESS_COMMANDS_H_
