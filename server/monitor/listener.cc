#include "server/monitor/listener.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <memory>

#include "absl/strings/strip.h"
#include "core/status.h"

namespace binfleet {

absl::StatusOr<Listener> Listener::Open(const std::string& address) {
  BF_ASSIGN_OR_RETURN(const HostPort wanted, HostPort::Parse(address));
  const std::string host(absl::StripSuffix(absl::StripPrefix(wanted.host, "["), "]"));
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error =
          getaddrinfo(host.c_str(), absl::StrCat(wanted.port).c_str(), &hints, &found)) {
    return Invalid("cannot listen on ", address, ": ", gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);

  absl::Status trouble;
  for (const addrinfo* at = found; at != nullptr; at = at->ai_next) {
    Listener listener(socket(at->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), wanted);
    const int reuse = 1;  // Otherwise a restart would have to wait for old connections to expire.
    sockaddr_in6 bound = {};  // An IPv4 address has its port in the same place.
    socklen_t size = sizeof(bound);
    if (listener.socket_ >= 0 &&
        setsockopt(listener.socket_, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof(reuse)) == 0 &&
        bind(listener.socket_, at->ai_addr, at->ai_addrlen) == 0 &&
        listen(listener.socket_, SOMAXCONN) == 0 &&
        getsockname(listener.socket_, reinterpret_cast<sockaddr*>(&bound), &size) == 0) {
      listener.address_.port = ntohs(bound.sin6_port);
      return listener;
    }
    trouble = absl::ErrnoToStatus(errno, "cannot listen on " + address);
  }
  return trouble;
}

Listener::~Listener() {
  if (socket_ >= 0) close(socket_);
}

}  // namespace binfleet
