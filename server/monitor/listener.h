#ifndef BINFLEET_SERVER_MONITOR_LISTENER_H_
#define BINFLEET_SERVER_MONITOR_LISTENER_H_

#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "rpc/host_port.h"

namespace binfleet {

// A TCP socket that listens.
class Listener {
 public:
  // A name stands for the first of its addresses that can be bound.
  static absl::StatusOr<Listener> Open(const std::string& address);

  Listener(Listener&& other) noexcept
      : socket_(other.Release()), address_(std::move(other.address_)) {}
  Listener& operator=(Listener&&) = delete;
  ~Listener();

  // With the port that was chosen.
  const HostPort& address() const { return address_; }

  // The caller now has to close it.
  int Release() { return std::exchange(socket_, -1); }

 private:
  Listener(int socket, HostPort address) : socket_(socket), address_(std::move(address)) {}

  int socket_;
  HostPort address_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_MONITOR_LISTENER_H_
