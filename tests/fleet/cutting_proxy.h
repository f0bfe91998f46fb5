#ifndef BINFLEET_TESTS_FLEET_CUTTING_PROXY_H_
#define BINFLEET_TESTS_FLEET_CUTTING_PROXY_H_

#include <atomic>
#include <cstdint>
#include <string>
#include <thread>

namespace binfleet {

// Relays TCP on loopback, one connection at a time, and misbehaves when told to.
class CuttingProxy {
 public:
  explicit CuttingProxy(const std::string& target);
  ~CuttingProxy();

  const std::string& address() const { return address_; }

  // Breaks the connection, once, when the client has sent this many more bytes.
  void CutAfter(int64_t bytes) { bytes_to_cut_ = bytes; }
  // Loses all that the server sends, until the next cut.
  void LoseAnswers() { losing_answers_ = true; }
  void CutNow() { bytes_to_cut_ = 0; }

  int connections() const { return connections_; }

 private:
  void Serve();
  void Relay(int client, int server);

  int target_port_;
  int listener_;
  std::string address_;
  std::atomic<int64_t> bytes_to_cut_ = INT64_MAX;
  std::atomic<bool> losing_answers_ = false;
  std::atomic<bool> stopping_ = false;
  std::atomic<int> connections_ = 0;
  std::thread thread_;
};

}  // namespace binfleet

#endif  // BINFLEET_TESTS_FLEET_CUTTING_PROXY_H_
