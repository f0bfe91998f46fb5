#ifndef BINFLEET_SERVER_STORE_S3_SETTINGS_H_
#define BINFLEET_SERVER_STORE_S3_SETTINGS_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/store/http_client.h"
#include "server/store/s3_keys.h"

namespace binfleet {

inline constexpr std::string_view kS3Scheme = "s3://";

struct S3Settings {
  std::string bucket;
  std::string prefix;      // Empty, or with a slash at its end.
  std::string bucket_url;  // With no slash at its end, and no secret.
  std::string region;
  S3KeySource keys;
  HttpOptions http;
  absl::Duration retry_for = absl::Seconds(15);  // From a request's first failure.
};

// From s3://BUCKET/PREFIX and the AWS_* variables, of which an empty one counts as unset. It asks
// no server. Errors quote no URL, since a wrong one may hold a secret.
absl::StatusOr<S3Settings> ReadS3Settings(const std::string& location);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_STORE_S3_SETTINGS_H_
