// The file that tells a daemon which tokens it takes, and for what. See docs/operations.md.
#ifndef BINFLEET_RPC_GRANTS_H_
#define BINFLEET_RPC_GRANTS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace binfleet {

// Each of the first three includes those before it. The daemons' two stand alone.
enum class Right : uint8_t { kRead, kFill, kAdmin, kWorker, kCoordinator };

const char* RightName(Right right);
bool Includes(Right held, Right needed);

struct Grant {
  std::string name;  // Of the token, for people.
  Right right = Right::kRead;
  std::string hash;
  std::string prefix;  // Of the books that it covers.
};

// SHA-256, in hexadecimal. Tokens are random and long, so a slow hash would add nothing.
std::string HashToken(const std::string& token);

// Errors give a line's number and never its text, which could be a token.
absl::StatusOr<std::vector<Grant>> ParseGrants(const std::string& text);

// One line, with its end. Fails for a name or a prefix that would not be read back the same.
absl::StatusOr<std::string> FormatGrant(const Grant& grant);

}  // namespace binfleet

#endif  // BINFLEET_RPC_GRANTS_H_
