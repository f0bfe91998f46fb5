#include "server/monitor/http_server.h"

#include <microhttpd.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

namespace binfleet {
namespace {

constexpr int kMaxConnections = 256;
constexpr int kMaxConnectionsOfPeer = 64;
constexpr int kMaxRequestBytes = 128 << 10;
constexpr int kSilenceSeconds = 30;

constexpr std::array<std::pair<const char*, const char*>, 5> kHeaders = {{
    {"Cache-Control", "no-store"},
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
     "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
     "require-trusted-types-for 'script'"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"Referrer-Policy", "no-referrer"},
    {"X-Content-Type-Options", "nosniff"},
}};

unsigned HttpStatusOf(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kOutOfRange:
      return MHD_HTTP_BAD_REQUEST;
    case absl::StatusCode::kUnauthenticated:
      return MHD_HTTP_UNAUTHORIZED;
    case absl::StatusCode::kPermissionDenied:
      return MHD_HTTP_FORBIDDEN;
    case absl::StatusCode::kNotFound:
      return MHD_HTTP_NOT_FOUND;
    case absl::StatusCode::kFailedPrecondition:
    case absl::StatusCode::kDataLoss:
      return MHD_HTTP_CONFLICT;
    case absl::StatusCode::kUnavailable:
    case absl::StatusCode::kDeadlineExceeded:
    case absl::StatusCode::kResourceExhausted:
      return MHD_HTTP_SERVICE_UNAVAILABLE;
    default:
      return MHD_HTTP_INTERNAL_SERVER_ERROR;
  }
}

MHD_Result Respond(MHD_Connection* connection, unsigned status, HttpContent content) {
  const std::unique_ptr<MHD_Response, decltype(&MHD_destroy_response)> response(
      MHD_create_response_from_buffer(content.body.size(), content.body.data(),
                                      MHD_RESPMEM_MUST_COPY),
      MHD_destroy_response);
  if (response == nullptr) return MHD_NO;
  const std::string type = content.type + "; charset=utf-8";
  std::vector headers(kHeaders.begin(), kHeaders.end());
  headers.emplace_back("Content-Type", type.c_str());
  if (status == MHD_HTTP_UNAUTHORIZED) headers.emplace_back("WWW-Authenticate", "Bearer");
  if (status == MHD_HTTP_METHOD_NOT_ALLOWED) headers.emplace_back("Allow", "GET");
  for (const auto& [name, value] : headers) {
    if (MHD_add_response_header(response.get(), name, value) == MHD_NO) return MHD_NO;
  }
  return MHD_queue_response(connection, status, response.get());
}

// `ask` is getpeername or getsockname.
HostPort EndOf(MHD_Connection* connection, int (*ask)(int, sockaddr*, socklen_t*)) {
  const int socket =
      MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
  sockaddr_in6 end = {};  // An IPv4 address has its port in the same place.
  auto* const address = reinterpret_cast<sockaddr*>(&end);
  socklen_t size = sizeof(end);
  std::array<char, NI_MAXHOST> host = {};
  if (ask(socket, address, &size) != 0 ||
      getnameinfo(address, size, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST) != 0) {
    return {};
  }
  return {end.sin6_family == AF_INET6 ? absl::StrCat("[", host.data(), "]") : host.data(),
          ntohs(end.sin6_port)};
}

ServedRequest RequestOn(MHD_Connection* connection, const char* path) {
  const auto header = [connection](const char* name) {
    const char* value = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
    return value == nullptr ? "" : value;
  };
  ServedRequest request = {.peer = EndOf(connection, getpeername),
                           .local = EndOf(connection, getsockname),
                           .path = path,
                           .host = header("Host"),
                           .authorization = header("Authorization")};
  // With sizes, since a name may hold a NUL.
  const auto add = [](void* into, MHD_ValueKind /*kind*/, const char* key, size_t key_size,
                      const char* value, size_t value_size) {
    static_cast<ServedRequest*>(into)->query.emplace(std::string_view(key, key_size),
                                                     std::string_view(value, value_size));
    return MHD_YES;
  };
  MHD_get_connection_values_n(connection, MHD_GET_ARGUMENT_KIND, add, &request);
  return request;
}

// Called after a request's headers, for each part of its body, and at its end.
MHD_Result OnRequest(void* handler, MHD_Connection* connection, const char* path,
                     const char* method, const char* /*version*/, const char* /*body*/,
                     size_t* body_size,  // NOLINT(readability-non-const-parameter): the library's.
                     void** begun) {
  if (std::string_view(method) != "GET") {
    return Respond(connection, MHD_HTTP_METHOD_NOT_ALLOWED, {"text/plain", "only GET is served\n"});
  }
  // An answer before the request's end would close the connection.
  if (std::exchange(*begun, handler) == nullptr) return MHD_YES;
  if (*body_size > 0) return MHD_NO;
  absl::StatusOr<HttpContent> content =
      (*static_cast<HttpServer::Handler*>(handler))(RequestOn(connection, path));
  if (content.ok()) return Respond(connection, MHD_HTTP_OK, *std::move(content));
  return Respond(connection, HttpStatusOf(content.status().code()),
                 {"text/plain", std::string(content.status().message()) + "\n"});
}

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(Listener listener,
                                                              const Authenticator& authenticator,
                                                              Handler handler) {
  // Not select, since gRPC's clients take the descriptors that it can wait for.
  unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC;
  std::vector<MHD_OptionItem> options = {
      {MHD_OPTION_LISTEN_SOCKET, listener.Release(), nullptr},
      {MHD_OPTION_CONNECTION_LIMIT, kMaxConnections, nullptr},
      {MHD_OPTION_PER_IP_CONNECTION_LIMIT, kMaxConnectionsOfPeer, nullptr},
      {MHD_OPTION_CONNECTION_MEMORY_LIMIT, kMaxRequestBytes, nullptr},
      {MHD_OPTION_CONNECTION_TIMEOUT, kSilenceSeconds, nullptr}};
  if (authenticator.secured()) {
    flags |= MHD_USE_TLS;
    const auto add_text = [&options](MHD_OPTION option, const char* text) {
      options.push_back({option, 0, const_cast<char*>(text)});  // They are only read.
    };
    add_text(MHD_OPTION_HTTPS_MEM_CERT, authenticator.certificate().c_str());
    add_text(MHD_OPTION_HTTPS_MEM_KEY, authenticator.private_key().c_str());
    add_text(MHD_OPTION_HTTPS_PRIORITIES, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1");  // As gRPC has it.
  }
  options.push_back({MHD_OPTION_END, 0, nullptr});
  std::unique_ptr<HttpServer> server(new HttpServer(std::move(handler)));
  server->daemon_ = MHD_start_daemon(flags, 0, nullptr, nullptr, OnRequest, &server->handler_,
                                     MHD_OPTION_ARRAY, options.data(), MHD_OPTION_END);
  if (server->daemon_ != nullptr) return server;
  return absl::InternalError(
      absl::StrCat("libmicrohttpd cannot serve on ", listener.address().text(),
                   authenticator.secured() ? "; it may lack TLS, or refuse the certificate" : ""));
}

HttpServer::~HttpServer() {
  if (daemon_ != nullptr) MHD_stop_daemon(daemon_);
}

}  // namespace binfleet
