#include "server/store/s3_settings.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "core/status.h"

namespace binfleet {
namespace {

constexpr size_t kMaxPrefixBytes = 800;  // A key has at most 1,024.

// A packaged libcurl knows only the path of the system that built it.
constexpr std::array kCaFiles = {
    "/etc/ssl/certs/ca-certificates.crt",  // Debian and Ubuntu
    "/etc/pki/tls/certs/ca-bundle.crt",    // Enterprise Linux
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/ca-bundle.pem",  // SUSE
    "/etc/ssl/cert.pem",
};

// Without the line end that a secret made from a file often has.
std::string Variable(const char* name, const std::string& otherwise = "") {
  const char* const set = std::getenv(name);
  const std::string value(absl::StripAsciiWhitespace(set == nullptr ? "" : set));
  return value.empty() ? otherwise : value;
}

bool IsPlainName(const std::string& name) {
  const auto plain = [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '.' || c == '_';
  };
  return !name.empty() && absl::ascii_isalnum(name[0]) && std::ranges::all_of(name, plain);
}

absl::Status ParseLocation(const std::string& location, S3Settings& settings) {
  std::string path = location.substr(kS3Scheme.size());
  path.erase(path.find_last_not_of('/') + 1);
  settings.bucket = path.substr(0, path.find('/'));
  if (!IsPlainName(settings.bucket) || path.find('?') != std::string::npos) {
    return Invalid("a store in S3 is s3://BUCKET/PREFIX and no more; ",
                   "its keys and its endpoint come from the AWS_* variables");
  }
  if (path == settings.bucket) return absl::OkStatus();
  const std::string prefix = path.substr(settings.bucket.size() + 1);
  // Servers and proxies do not agree on what these mean.
  for (const auto part : absl::StrSplit(prefix, '/')) {
    if (part.empty() || part == "." || part == ".." ||
        std::ranges::any_of(part, absl::ascii_iscntrl)) {
      return Invalid("a store's prefix cannot have '//', '.' or '..', or a control character");
    }
  }
  if (prefix.size() > kMaxPrefixBytes) {
    return Invalid("a store's prefix has at most ", kMaxPrefixBytes, " bytes");
  }
  settings.prefix = prefix + "/";
  return absl::OkStatus();
}

std::string AwsBucketUrl(const std::string& bucket, const std::string& region) {
  const std::string host =
      absl::StrCat("s3.", region, ".amazonaws.com", region.starts_with("cn-") ? ".cn" : "");
  // AWS's certificates cover one label in front of the host.
  if (bucket.find_first_of("._") != std::string::npos || absl::AsciiStrToLower(bucket) != bucket) {
    return absl::StrCat("https://", host, "/", bucket);
  }
  return absl::StrCat("https://", bucket, ".", host);
}

bool IsLoopbackHost(const std::string& host) {
  in_addr address{};
  if (inet_pton(AF_INET, host.c_str(), &address) == 1) return host.starts_with("127.");
  return host == "[::1]" || host == "localhost" || host.ends_with(".localhost");
}

absl::Status UseEndpoint(const char* variable, S3Settings& settings) {
  std::string endpoint = Variable(variable);
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> url(curl_url(), curl_url_cleanup);
  char* host = nullptr;
  if (!(endpoint.starts_with("http://") || endpoint.starts_with("https://")) ||
      endpoint.find_first_of("@?#") != std::string::npos ||
      curl_url_set(url.get(), CURLUPART_URL, endpoint.c_str(), 0) != CURLUE_OK ||
      curl_url_get(url.get(), CURLUPART_HOST, &host, 0) != CURLUE_OK) {
    return Invalid(variable, " must be http[s]://HOST[:PORT][/PATH], with no password or query");
  }
  settings.http.use_proxy = !IsLoopbackHost(absl::AsciiStrToLower(host));
  curl_free(host);
  endpoint.erase(endpoint.find_last_not_of('/') + 1);
  settings.bucket_url = endpoint + "/" + settings.bucket;
  return absl::OkStatus();
}

absl::Status FindAuthorities(HttpOptions& http) {
  const auto readable = [](const char* path) { return access(path, R_OK) == 0; };
  http.ca_folder = Variable("SSL_CERT_DIR");
  for (const char* variable : {"AWS_CA_BUNDLE", "SSL_CERT_FILE"}) {
    http.ca_file = Variable(variable);
    if (http.ca_file.empty()) continue;
    if (readable(http.ca_file.c_str())) return absl::OkStatus();
    return Invalid(variable, " names ", http.ca_file, ", which is unreadable");
  }
  const auto found = std::ranges::find_if(kCaFiles, readable);
  if (found != kCaFiles.end()) http.ca_file = *found;
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<S3Settings> ReadS3Settings(const std::string& location) {
  S3Settings settings;
  BF_RETURN_IF_ERROR(ParseLocation(location, settings));
  settings.region = Variable("AWS_REGION", Variable("AWS_DEFAULT_REGION", "us-east-1"));
  if (!IsPlainName(settings.region)) {
    return Invalid("AWS_REGION or AWS_DEFAULT_REGION must be a name such as eu-central-1");
  }
  if (!Variable("AWS_ENDPOINT_URL_S3").empty()) {
    BF_RETURN_IF_ERROR(UseEndpoint("AWS_ENDPOINT_URL_S3", settings));
  } else if (!Variable("AWS_ENDPOINT_URL").empty()) {
    BF_RETURN_IF_ERROR(UseEndpoint("AWS_ENDPOINT_URL", settings));
  } else {
    settings.bucket_url = AwsBucketUrl(settings.bucket, settings.region);
  }
  if (settings.bucket_url.starts_with("https:")) BF_RETURN_IF_ERROR(FindAuthorities(settings.http));
  settings.keys = {
      .environment = {Variable("AWS_ACCESS_KEY_ID"), Variable("AWS_SECRET_ACCESS_KEY"),
                      Variable("AWS_SESSION_TOKEN")},
      .file = Variable("AWS_SHARED_CREDENTIALS_FILE", Variable("HOME") + "/.aws/credentials"),
      .profile = Variable("AWS_PROFILE", "default")};
  return settings;
}

}  // namespace binfleet
