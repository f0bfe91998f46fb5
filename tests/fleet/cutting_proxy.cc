#include "tests/fleet/cutting_proxy.h"

#include <arpa/inet.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "gtest/gtest.h"
#include "rpc/host_port.h"

namespace binfleet {
namespace {

constexpr int kPollMilliseconds = 10;

sockaddr_in Loopback(int port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

int NewSocket() { return socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0); }

}  // namespace

CuttingProxy::CuttingProxy(const std::string& target)
    : target_port_(HostPort::Parse(target)->port), listener_(NewSocket()) {
  sockaddr_in address = Loopback(0);
  socklen_t size = sizeof(address);
  EXPECT_EQ(bind(listener_, reinterpret_cast<sockaddr*>(&address), size), 0);
  EXPECT_EQ(getsockname(listener_, reinterpret_cast<sockaddr*>(&address), &size), 0);
  EXPECT_EQ(listen(listener_, 8), 0);
  address_ = HostPort{"127.0.0.1", ntohs(address.sin_port)}.text();
  thread_ = std::thread([this] { Serve(); });
}

CuttingProxy::~CuttingProxy() {
  stopping_ = true;
  thread_.join();
  close(listener_);
}

void CuttingProxy::Serve() {
  while (!stopping_) {
    pollfd waiting = {.fd = listener_, .events = POLLIN};
    if (poll(&waiting, 1, kPollMilliseconds) <= 0) continue;
    const int client = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC);
    const int server = NewSocket();
    sockaddr_in target = Loopback(target_port_);
    ++connections_;
    if (connect(server, reinterpret_cast<sockaddr*>(&target), sizeof(target)) == 0) {
      Relay(client, server);
    }
    close(client);
    close(server);
  }
}

void CuttingProxy::Relay(int client, int server) {
  std::array<char, 1 << 16> buffer{};
  std::array<pollfd, 2> ends = {pollfd{client, POLLIN}, pollfd{server, POLLIN}};
  while (!stopping_ && bytes_to_cut_ > 0) {
    if (poll(ends.data(), ends.size(), kPollMilliseconds) <= 0) continue;
    for (const pollfd& end : ends) {
      if (end.revents == 0) continue;
      const ssize_t size = read(end.fd, buffer.data(), buffer.size());
      if (size <= 0) return;
      if (end.fd == client) bytes_to_cut_ -= size;
      if (end.fd == server && losing_answers_) continue;
      if (send(end.fd == client ? server : client, buffer.data(), size, MSG_NOSIGNAL) != size)
        return;
    }
  }
  bytes_to_cut_ = INT64_MAX;
  losing_answers_ = false;
}

}  // namespace binfleet
