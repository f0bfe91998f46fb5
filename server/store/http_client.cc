#include "server/store/http_client.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"

namespace binfleet {
namespace {

using CurlLong = long;  // What libcurl's variadic calls read.

constexpr size_t kMaxIdleConnections = 64;
constexpr size_t kMaxReservedBytes = 256 << 20;
constexpr CurlLong kBufferBytes = 256 << 10;
constexpr CurlLong kConnectSeconds = 10;
constexpr CurlLong kStallBytesPerSecond = 1024;
// The wait for "100 Continue". Removing the Expect header would break libcurl 7.88's signature.
constexpr CurlLong kContinueMilliseconds = 250;

// What libcurl's callbacks share.
struct Transfer {
  static size_t Upload(char* out, size_t /*one*/, size_t room, Transfer* self) {
    size_t done = 0;
    while (done < room && self->piece < self->pieces.size()) {
      const std::string_view bytes = self->pieces[self->piece];
      const size_t count = bytes.copy(out + done, room - done, self->offset);
      done += count;
      self->offset += count;
      if (self->offset < bytes.size()) break;
      ++self->piece;
      self->offset = 0;
    }
    return done;
  }

  // For a connection that turns out to have been closed while it was idle.
  static int Rewind(Transfer* self, curl_off_t to, int origin) {
    if (to != 0 || origin != SEEK_SET) return CURL_SEEKFUNC_CANTSEEK;
    self->piece = self->offset = 0;
    return CURL_SEEKFUNC_OK;
  }

  static size_t TakeHeader(char* data, size_t /*one*/, size_t size, Transfer* self) {
    const std::string line(data, size);
    if (line.starts_with("HTTP/")) {
      self->response.headers.clear();  // Those of "100 Continue", or of a proxy.
    } else if (const size_t colon = line.find(':'); colon != std::string::npos) {
      self->response.headers[absl::AsciiStrToLower(line.substr(0, colon))] =
          std::string(absl::StripAsciiWhitespace(line.substr(colon + 1)));
    }
    return size;
  }

  static size_t Download(char* data, size_t /*one*/, size_t size, Transfer* self) {
    std::string& body = self->response.body;
    size_t length = 0;
    if (body.empty() && absl::SimpleAtoi(self->response.Header("content-length"), &length)) {
      body.reserve(std::min(length, kMaxReservedBytes));
    }
    body.append(data, size);
    return size;
  }

  // Called at least once a second.
  static int Poll(Transfer* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    if (!self->check || MonotonicNow() < self->next_check) return 0;
    self->next_check = MonotonicNow() + kPollInterval;
    return self->check().ok() ? 0 : 1;
  }

  std::span<const std::string_view> pieces;
  HttpResponse& response;
  const CancelCheck& check;
  size_t piece = 0;
  size_t offset = 0;
  MonotonicTime next_check = MonotonicNow() + kPollInterval;
};

void SetConnectionOptions(CURL* curl, const HttpOptions& options) {
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, CurlLong{1});
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  // With a connection for each request in flight, HTTP/2 would add only its flow control.
  curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, CurlLong{CURL_HTTP_VERSION_1_1});
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, kBufferBytes);
  curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, kBufferBytes);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl, CURLOPT_EXPECT_100_TIMEOUT_MS, kContinueMilliseconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, kStallBytesPerSecond);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME,
                   CurlLong{absl::ToInt64Seconds(options.stall_limit)});
  if (!options.use_proxy) curl_easy_setopt(curl, CURLOPT_PROXY, "");
  if (!options.ca_file.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, options.ca_file.c_str());
  if (!options.ca_file.empty() || !options.ca_folder.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAPATH,
                     options.ca_folder.empty() ? nullptr : options.ca_folder.c_str());
  }
}

void SetRequestOptions(CURL* curl, const HttpRequest& request, Transfer& transfer) {
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request.method.c_str());
  if (!request.sigv4.empty()) {
    curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, request.sigv4.c_str());
    curl_easy_setopt(curl, CURLOPT_USERNAME, request.user.c_str());
    curl_easy_setopt(curl, CURLOPT_PASSWORD, request.password.c_str());
  }
  if (request.method == "PUT" || request.method == "POST") {
    curl_off_t size = 0;
    for (const std::string_view piece : request.body) size += std::ssize(piece);
    curl_easy_setopt(curl, CURLOPT_UPLOAD, CurlLong{1});
    curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, size);
  }
  curl_easy_setopt(curl, CURLOPT_READFUNCTION, &Transfer::Upload);
  curl_easy_setopt(curl, CURLOPT_SEEKFUNCTION, &Transfer::Rewind);
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, &Transfer::TakeHeader);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &Transfer::Download);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, &Transfer::Poll);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, CurlLong{0});
  for (const CURLoption data : {CURLOPT_READDATA, CURLOPT_SEEKDATA, CURLOPT_HEADERDATA,
                                CURLOPT_WRITEDATA, CURLOPT_XFERINFODATA}) {
    curl_easy_setopt(curl, data, &transfer);
  }
}

absl::Status CurlStatus(CURLcode code, const std::string& detail) {
  // The detail may quote a proxy's URL, with its password.
  const bool usable = !detail.empty() && detail.find('@') == std::string::npos;
  const std::string text = usable ? detail : curl_easy_strerror(code);
  switch (code) {
    case CURLE_OK:
      return absl::OkStatus();
    case CURLE_ABORTED_BY_CALLBACK:
      return absl::CancelledError(text);
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT:
      return absl::FailedPreconditionError(text);
    default:
      return absl::UnavailableError(text);
  }
}

}  // namespace

HttpClient::HttpClient(HttpOptions options) : options_(std::move(options)) {
  [[maybe_unused]] static const CURLcode kStarted = curl_global_init(CURL_GLOBAL_DEFAULT);
}

HttpClient::~HttpClient() {
  for (Handle handle : idle_) curl_easy_cleanup(handle);
}

absl::Status HttpClient::Send(const HttpRequest& request, HttpResponse& response) {
  response.headers.clear();
  response.body.clear();
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(nullptr, curl_slist_free_all);
  for (const std::string& header : request.headers) {
    headers.reset(curl_slist_append(headers.release(), header.c_str()));
    if (headers == nullptr) return absl::ResourceExhaustedError("libcurl is out of memory");
  }
  CURL* const curl = Take();
  if (curl == nullptr) return absl::ResourceExhaustedError("libcurl cannot start a request");
  Transfer transfer = {request.body, response, options_.check};
  std::array<char, CURL_ERROR_SIZE> detail = {};
  SetConnectionOptions(curl, options_);
  SetRequestOptions(curl, request, transfer);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail.data());
  const CURLcode code = curl_easy_perform(curl);
  CurlLong status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  response.status = static_cast<int>(status);
  PutBack(curl);
  return CurlStatus(code, detail.data());
}

HttpClient::Handle HttpClient::Take() {
  const absl::MutexLock lock(&mutex_);
  if (idle_.empty()) return curl_easy_init();
  Handle handle = idle_.back();
  idle_.pop_back();
  return handle;
}

void HttpClient::PutBack(Handle handle) {
  curl_easy_reset(handle);  // It keeps its connection.
  absl::ReleasableMutexLock lock(&mutex_);
  if (idle_.size() < kMaxIdleConnections) return idle_.push_back(handle);
  lock.Release();
  curl_easy_cleanup(handle);
}

std::string PercentEncode(std::string_view text, std::string_view kept) {
  constexpr std::string_view kUnreserved = "-._~";
  std::string encoded;
  for (const char byte : text) {
    if (absl::ascii_isalnum(byte) || kUnreserved.find(byte) != std::string_view::npos ||
        kept.find(byte) != std::string_view::npos) {
      encoded += byte;
    } else {
      absl::StrAppendFormat(&encoded, "%%%02X", static_cast<unsigned char>(byte));
    }
  }
  return encoded;
}

}  // namespace binfleet
