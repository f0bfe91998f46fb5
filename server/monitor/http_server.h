// HTTP for GET alone. Only this file and its source know libmicrohttpd.
#ifndef BINFLEET_SERVER_MONITOR_HTTP_SERVER_H_
#define BINFLEET_SERVER_MONITOR_HTTP_SERVER_H_

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/monitor/listener.h"
#include "server/rpc/authenticator.h"

struct MHD_Daemon;

namespace binfleet {

struct ServedRequest {
  HostPort peer;  // The connection's two ends, numeric. Empty once it has broken.
  HostPort local;
  std::string path;
  std::map<std::string, std::string> query;  // Decoded.
  std::string host;                          // These headers are empty where they are missing.
  std::string authorization;
};

struct HttpContent {
  std::string type;
  std::string body;
};

// Serves until it is destroyed, with a thread for each connection.
class HttpServer {
 public:
  // An error is sent as plain text, under the HTTP status that is nearest to its code.
  using Handler = std::function<absl::StatusOr<HttpContent>(const ServedRequest&)>;

  // It speaks TLS if the authenticator is secured. The authenticator must outlive it.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(Listener listener,
                                                           const Authenticator& authenticator,
                                                           Handler handler);

  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();  // Waits for the handlers that are running.

 private:
  explicit HttpServer(Handler handler) : handler_(std::move(handler)) {}

  Handler handler_;
  MHD_Daemon* daemon_ = nullptr;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_MONITOR_HTTP_SERVER_H_
