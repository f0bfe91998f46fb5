#include "server/store/s3_client.h"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "absl/random/random.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "core/status.h"

namespace binfleet {
namespace {

constexpr absl::Duration kFirstBackoff = absl::Milliseconds(50);
constexpr absl::Duration kMaxBackoff = absl::Seconds(2);
constexpr size_t kMaxCauseBytes = 600;
constexpr int kRangeNotSatisfiable = 416;

bool HasCode(const S3Error& error, std::initializer_list<std::string_view> codes) {
  return std::ranges::find(codes, error.code) != codes.end();
}

absl::StatusCode StatusCodeOf(int http_status, const S3Error& error) {
  if (http_status == 507 || HasCode(error, {"QuotaExceeded", "EntityTooLarge"})) {
    return absl::StatusCode::kResourceExhausted;
  }
  if ((http_status >= 500 && http_status != 501) || http_status == 408 || http_status == 429 ||
      HasCode(error, {"BadDigest", "IncompleteBody", "InternalError", "OperationAborted",
                      "RequestTimeout", "ServiceUnavailable", "SlowDown"})) {
    return absl::StatusCode::kUnavailable;
  }
  if (error.code != "RequestTimeTooSkewed" &&
      (http_status == 401 || http_status == 403 ||
       HasCode(error, {"AccessDenied", "ExpiredToken", "InvalidToken", "TokenRefreshRequired"}))) {
    return absl::StatusCode::kPermissionDenied;
  }
  return absl::StatusCode::kFailedPrecondition;
}

// A server's words may repeat the request's headers, and need not be text.
absl::Status WithoutKeys(const absl::Status& status, const S3Keys& keys) {
  constexpr char kHidden[] = "[hidden]";
  const std::string cause = absl::StrReplaceAll(
      status.message(), {{keys.token, kHidden}, {keys.secret, kHidden}, {keys.id, kHidden}});
  return {status.code(), absl::StrReplaceAll(absl::CHexEscape(cause.substr(0, kMaxCauseBytes)),
                                             {{"\\'", "'"}, {"\\\"", "\""}})};
}

}  // namespace

absl::Status S3ErrorStatus(int http_status, const S3Error& error) {
  std::string text = absl::StrCat("HTTP ", http_status);
  if (!error.code.empty()) absl::StrAppend(&text, " ", error.code);
  if (!error.message.empty()) absl::StrAppend(&text, " (", error.message, ")");
  return {StatusCodeOf(http_status, error), text};
}

S3Client::S3Client(S3Settings settings, S3Keys keys, StoreErrors* errors)
    : settings_(std::move(settings)),
      errors_(errors),
      http_(settings_.http),
      keys_(std::move(keys)) {}

absl::Status S3Client::Send(const S3Request& request, HttpResponse& response) {
  MonotonicTime deadline = kNever;
  for (absl::Duration backoff = kFirstBackoff;; backoff = std::min(2 * backoff, kMaxBackoff)) {
    BF_RETURN_IF_ERROR(Pause(absl::ZeroDuration()));
    const S3Keys keys = CurrentKeys();
    absl::Status status = SendOnce(request, keys, response);
    if (status.ok()) return status;
    if (absl::IsCancelled(status)) BF_RETURN_IF_ERROR(Pause(absl::ZeroDuration()));
    status = Annotate(WithoutKeys(status, keys), "cannot ", request.action, " at ",
                      settings_.bucket_url);
    if (errors_ != nullptr && !absl::IsNotFound(status)) errors_->Record(status);

    deadline = std::min(deadline, MonotonicNow() + settings_.retry_for);
    const bool new_keys = absl::IsPermissionDenied(status) && ReplaceKeys(keys);
    if (!(new_keys || absl::IsUnavailable(status)) || MonotonicNow() >= deadline) return status;
    const absl::Duration jittered = backoff * absl::Uniform(absl::BitGen(), 0.5, 1.0);
    BF_RETURN_IF_ERROR(Pause(std::min(jittered, deadline - MonotonicNow())));
  }
}

absl::Status S3Client::SendOnce(const S3Request& request, const S3Keys& keys,
                                HttpResponse& response) {
  HttpRequest http = {.method = request.method,
                      .url = settings_.bucket_url + "/" + PercentEncode(request.key, "/"),
                      .headers = request.headers,
                      .body = request.body,
                      .sigv4 = "aws:amz:" + settings_.region + ":s3",
                      .user = keys.id,
                      .password = keys.secret};
  const char* separator = "?";
  for (const auto& [name, value] : request.query) {
    absl::StrAppend(&http.url, std::exchange(separator, "&"), name, "=", PercentEncode(value));
  }
  // libcurl 7.88 leaves this header out. The signature covers a body through its Content-MD5.
  http.headers.emplace_back("x-amz-content-sha256: UNSIGNED-PAYLOAD");
  if (!keys.token.empty()) http.headers.push_back("x-amz-security-token: " + keys.token);
  BF_RETURN_IF_ERROR(http_.Send(http, response));
  if (response.status / 100 == 2)
    return request.accept ? request.accept(response) : absl::OkStatus();
  const bool reads = request.method == "GET" && !request.key.empty() && request.accept;
  if (response.status == kRangeNotSatisfiable && reads) return request.accept(response);
  return Explain(request, response);
}

absl::Status S3Client::Explain(const S3Request& request, const HttpResponse& response) const {
  const S3Error error = ParseS3Error(response.body);
  // Any other 404 is about the bucket, or comes from something that is not the store.
  if (error.code == "NoSuchKey" && !request.key.empty() && request.method != "PUT") {
    return absl::NotFoundError("there is no such object");
  }
  absl::Status status = S3ErrorStatus(response.status, error);
  if (absl::IsPermissionDenied(status)) {
    return Annotate(status, "the store refuses the keys in ", settings_.keys.Describe());
  }
  if (!absl::IsFailedPrecondition(status)) return status;
  if (error.code == "NoSuchBucket") return Annotate(status, "there is no such bucket");
  const std::string region =
      error.region.empty() ? response.Header("x-amz-bucket-region") : error.region;
  if (!region.empty() && region != settings_.region) {
    return Annotate(status, "AWS_REGION must be ", region, ", not ", settings_.region);
  }
  if (error.code.empty() || response.status / 100 == 3) {
    return Annotate(status, "check AWS_ENDPOINT_URL and AWS_REGION");
  }
  return status;
}

absl::Status S3Client::Pause(absl::Duration time) const {
  for (const MonotonicTime end = MonotonicNow() + time;;) {
    if (settings_.http.check) BF_RETURN_IF_ERROR(settings_.http.check());
    const absl::Duration left = end - MonotonicNow();
    if (left <= absl::ZeroDuration()) return absl::OkStatus();
    absl::SleepFor(std::min(left, kPollInterval));
  }
}

S3Keys S3Client::CurrentKeys() {
  const absl::MutexLock lock(&mutex_);
  return keys_;
}

bool S3Client::ReplaceKeys(const S3Keys& refused) {
  const absl::MutexLock lock(&mutex_);
  if (keys_ == refused) keys_ = settings_.keys.Read().value_or(refused);
  return keys_ != refused;
}

}  // namespace binfleet
