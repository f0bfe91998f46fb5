#ifndef BINFLEET_SERVER_STORE_HTTP_CLIENT_H_
#define BINFLEET_SERVER_STORE_HTTP_CLIENT_H_

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "core/cancel_check.h"

namespace binfleet {

struct HttpRequest {
  std::string method = "GET";
  std::string url;
  std::vector<std::string> headers;        // Each is "name: value".
  std::span<const std::string_view> body;  // In pieces, for PUT and POST.
  std::string sigv4;                       // As CURLOPT_AWS_SIGV4 takes it. Empty for no signature.
  std::string user;
  std::string password;
};

struct HttpResponse {
  // Empty if there is none. The name is in lower case.
  std::string Header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : found->second;
  }

  int status = 0;
  std::map<std::string, std::string> headers;
  std::string body;
};

struct HttpOptions {
  std::string ca_file;  // Empty for the one that libcurl was built with.
  std::string ca_folder;
  bool use_proxy = true;  // That of http_proxy and its like.
  absl::Duration stall_limit = absl::Seconds(15);
  CancelCheck check = nullptr;
};

// Requests through libcurl, on connections that it keeps open. Thread-safe.
class HttpClient {
 public:
  explicit HttpClient(HttpOptions options);
  HttpClient(const HttpClient&) = delete;
  HttpClient& operator=(const HttpClient&) = delete;
  ~HttpClient();

  // Succeeds for a complete answer of any status, and reuses the memory of the response's body.
  // UNAVAILABLE if another try may help, and CANCELLED if the check fails.
  absl::Status Send(const HttpRequest& request, HttpResponse& response);

 private:
  using Handle = void*;  // libcurl's.

  Handle Take();
  void PutBack(Handle handle);

  const HttpOptions options_;
  absl::Mutex mutex_;
  std::vector<Handle> idle_ ABSL_GUARDED_BY(mutex_);
};

// Encodes every byte but letters, digits, "-._~" and those of `kept`, as SigV4 wants it.
std::string PercentEncode(std::string_view text, std::string_view kept = "");

}  // namespace binfleet

#endif  // BINFLEET_SERVER_STORE_HTTP_CLIENT_H_
