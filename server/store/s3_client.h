#ifndef BINFLEET_SERVER_STORE_S3_CLIENT_H_
#define BINFLEET_SERVER_STORE_S3_CLIENT_H_

#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "server/store/http_client.h"
#include "server/store/s3_settings.h"
#include "server/store/s3_xml.h"
#include "server/store/store_errors.h"

namespace binfleet {

struct S3Request {
  std::string action;  // For messages: "read s3://bucket/key".
  std::string method = "GET";
  std::string key;                           // Empty for the bucket.
  std::map<std::string, std::string> query;  // Sorted, as libcurl 7.88 needs it to sign it.
  std::vector<std::string> headers;
  std::span<const std::string_view> body;
  // Judges an answer of 2xx or 416. If this gives UNAVAILABLE, the request is sent again.
  std::function<absl::Status(HttpResponse&)> accept;
};

// Signs and repeats the requests to one bucket. Thread-safe.
class S3Client {
 public:
  // `errors` may be null.
  S3Client(S3Settings settings, S3Keys keys, StoreErrors* errors);

  // Only a GET or DELETE of a key that the server says is missing gives NOT_FOUND.
  absl::Status Send(const S3Request& request, HttpResponse& response);

  const S3Settings& settings() const { return settings_; }

 private:
  absl::Status SendOnce(const S3Request& request, const S3Keys& keys, HttpResponse& response);
  absl::Status Explain(const S3Request& request, const HttpResponse& response) const;
  absl::Status Pause(absl::Duration time) const;
  S3Keys CurrentKeys();
  // Returns whether there are others now.
  bool ReplaceKeys(const S3Keys& refused);

  const S3Settings settings_;
  StoreErrors* const errors_;
  HttpClient http_;
  absl::Mutex mutex_;
  S3Keys keys_ ABSL_GUARDED_BY(mutex_);
};

// UNAVAILABLE if another try may help, and never NOT_FOUND.
absl::Status S3ErrorStatus(int http_status, const S3Error& error);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_STORE_S3_CLIENT_H_
