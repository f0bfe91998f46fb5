#include "rpc/name_lookup.h"

#include <netdb.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "core/status.h"
#include "rpc/host_port.h"

namespace binfleet {
namespace {

// `hosts` are numeric, and have no brackets.
std::string TargetOf(std::vector<std::string> hosts, int port) {
  const auto is_ipv6 = [](const std::string& host) { return absl::StrContains(host, ':'); };
  const bool ipv6 = std::ranges::any_of(hosts, is_ipv6);
  for (std::string& host : hosts) {
    // A target has one family. gRPC reaches a mapped IPv4 address even on a host without IPv6.
    if (ipv6) host = absl::StrCat(is_ipv6(host) ? "[" : "[::ffff:", host, "]");
    host = absl::StrCat(absl::StrReplaceAll(host, {{"%", "%25"}}), ":", port);
  }
  return absl::StrCat(ipv6 ? "ipv6:" : "ipv4:", absl::StrJoin(hosts, ","));
}

absl::StatusOr<std::string> Resolve(const HostPort& address, int flags) {
  std::string name = address.host;
  if (name.starts_with('[') && name.ends_with(']')) name = name.substr(1, name.size() - 2);
  addrinfo hints{};
  hints.ai_flags = flags;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  int error = getaddrinfo(name.c_str(), nullptr, &hints, &found);
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  std::vector<std::string> hosts;
  for (; error == 0 && found != nullptr; found = found->ai_next) {
    std::array<char, NI_MAXHOST> host{};
    error = getnameinfo(found->ai_addr, found->ai_addrlen, host.data(), host.size(), nullptr, 0,
                        NI_NUMERICHOST);
    hosts.emplace_back(host.data());
  }
  if (error == 0) return TargetOf(std::move(hosts), address.port);
  const std::string cause =
      error == EAI_SYSTEM ? std::generic_category().message(errno) : gai_strerror(error);
  return absl::UnavailableError(absl::StrCat("cannot resolve the host name '", name, "': ", cause));
}

// UNAVAILABLE if it takes the system's resolver.
absl::StatusOr<std::string> ResolveByText(const HostPort& address) {
  // A token goes to localhost without TLS, so no name server may send that elsewhere. gRPC reports
  // the last address's error, and IPv4's says more.
  if (address.Loopbacks().size() > 1) return TargetOf({"::1", "127.0.0.1"}, address.port);
  return Resolve(address, AI_NUMERICHOST);
}

}  // namespace

NameLookup StartLookup(const std::string& address) {
  std::promise<absl::StatusOr<std::string>> promise;
  NameLookup lookup = promise.get_future();
  const absl::StatusOr<HostPort> peer = HostPort::Parse(address);
  absl::StatusOr<std::string> target = peer.ok() ? ResolveByText(*peer) : peer.status();
  if (absl::IsUnavailable(target.status())) {
    std::thread([promise = std::move(promise), peer = *peer]() mutable {
      promise.set_value(Resolve(peer, /*flags=*/0));
    }).detach();
  } else {
    promise.set_value(std::move(target));
  }
  return lookup;
}

}  // namespace binfleet
