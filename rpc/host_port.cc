#include "rpc/host_port.h"

#include <arpa/inet.h>

#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "core/status.h"

namespace binfleet {

absl::StatusOr<HostPort> HostPort::Parse(const std::string& address) {
  const size_t colon = address.rfind(':');
  int port = 0;
  if (colon == std::string::npos || colon == 0 ||
      address.find_first_of("/, \t\r\n") != std::string::npos ||
      !absl::SimpleAtoi(address.substr(colon + 1), &port) || port < 0 || port > UINT16_MAX) {
    return Invalid("the address '", address, "' is not of the form HOST:PORT");
  }
  return HostPort{address.substr(0, colon), port};
}

std::string HostPort::text() const { return absl::StrCat(host, ":", port); }

bool HostPort::loopback() const {
  in_addr address{};
  if (inet_pton(AF_INET, host.c_str(), &address) == 1) {
    return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  }
  return host == "[::1]" || absl::EqualsIgnoreCase(host, "localhost");
}

std::vector<HostPort> HostPort::Loopbacks() const {
  if (absl::EqualsIgnoreCase(host, "localhost")) return {{"127.0.0.1", port}, {"[::1]", port}};
  if (loopback()) return {*this};
  return {};
}

absl::StatusOr<std::vector<std::string>> SplitAddresses(const std::string& list) {
  std::vector<std::string> addresses = absl::StrSplit(list, ',');
  for (std::string& address : addresses) {
    absl::StripAsciiWhitespace(&address);
    if (address.empty() && addresses.size() > 1) {
      return Invalid("the list '", list, "' is not of the form HOST:PORT,HOST:PORT");
    }
    BF_RETURN_IF_ERROR(HostPort::Parse(address).status());
  }
  return addresses;
}

}  // namespace binfleet
