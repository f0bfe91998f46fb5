#ifndef BINFLEET_RPC_HOST_PORT_H_
#define BINFLEET_RPC_HOST_PORT_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace binfleet {

// An address, as flags and profiles give it.
struct HostPort {
  static absl::StatusOr<HostPort> Parse(const std::string& address);
  std::string text() const;
  // By its text alone, since a name could resolve differently the next time.
  bool loopback() const;
  // The numeric loopback addresses that it stands for, IPv4 first: two for localhost.
  std::vector<HostPort> Loopbacks() const;

  std::string host;
  int port = 0;
};

// The one or more addresses of "HOST:PORT,HOST:PORT", without the blanks around them.
absl::StatusOr<std::vector<std::string>> SplitAddresses(const std::string& list);

}  // namespace binfleet

#endif  // BINFLEET_RPC_HOST_PORT_H_
