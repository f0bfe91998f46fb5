#include "server/store/s3_store.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "core/status.h"
#include "server/store/checksums.h"
#include "server/store/s3_client.h"
#include "server/store/s3_xml.h"

namespace binfleet {
namespace {

// Metadata comes back from every server, unlike S3's own checksums.
constexpr char kChecksumHeader[] = "x-amz-meta-xxh3";
// An object that arrives so often with the same wrong bytes was not damaged on its way.
constexpr int kReadsOfDamage = 3;
constexpr size_t kKeysPerDeletion = 1000;  // S3's limit.
constexpr uint64_t kBeyondAnyObject = uint64_t{1} << 60;

std::string ChecksumOf(std::string_view body) { return Xxh3Hex({&body, 1}); }

// An unencrypted object's ETag is its MD5 on most servers, also on those that ignore Content-MD5.
bool EtagDiffers(const HttpResponse& response, const std::string& md5) {
  std::string etag = absl::AsciiStrToLower(response.Header("etag"));
  std::erase(etag, '"');
  return response.Header("x-amz-server-side-encryption").empty() && etag.size() == 2 * md5.size() &&
         etag != absl::BytesToHexString(md5);
}

// Judges the answers to one read, and leaves just the bytes that were asked for.
class ReadCheck {
 public:
  // HTTP has no empty range, so that asks for one byte.
  explicit ReadCheck(ByteRange range)
      : count_(range.count),
        begin_(std::min(range.offset, kBeyondAnyObject)),
        end_(begin_ + std::clamp<uint64_t>(range.count, 1, kBeyondAnyObject)) {}

  std::vector<std::string> Headers() const {
    if (is_whole()) return {};
    return {absl::StrCat("range: bytes=", begin_, "-", end_ - 1)};
  }

  absl::Status operator()(HttpResponse& response) {
    std::string& body = response.body;
    if (response.status == 200) {  // Some servers ignore a range.
      BF_RETURN_IF_ERROR(CheckWhole(response));
      body.erase(0, begin_);
    } else if (response.status == 206) {
      BF_RETURN_IF_ERROR(CheckPart(response));
    } else if (response.status == 416 && !is_whole()) {  // The object ends before the range.
      body.clear();
    } else {
      return absl::UnavailableError(absl::StrCat("HTTP ", response.status));
    }
    body.resize(std::min<uint64_t>(body.size(), count_));
    return absl::OkStatus();
  }

 private:
  bool is_whole() const { return begin_ == 0 && end_ == kBeyondAnyObject; }

  absl::Status CheckWhole(const HttpResponse& response) {
    const std::string stored = response.Header(kChecksumHeader);
    if (stored.empty()) return absl::OkStatus();  // Another tool has copied it there.
    const std::string found = ChecksumOf(response.body);
    if (found == stored) return absl::OkStatus();
    if (++wrong_[found] == kReadsOfDamage) return absl::DataLossError("the object is damaged");
    return absl::UnavailableError("the bytes do not match their checksum");
  }

  absl::Status CheckPart(const HttpResponse& response) {
    const std::string given = response.Header("content-range");
    uint64_t size = 0;
    if (!absl::SimpleAtoi(given.substr(given.find('/') + 1), &size) || size <= begin_ ||
        given != absl::StrCat("bytes ", begin_, "-", std::min(end_, size) - 1, "/", size) ||
        response.body.size() != std::min(end_, size) - begin_) {
      return absl::UnavailableError("the answer is not the range that was asked for");
    }
    return response.body.size() == size ? CheckWhole(response) : absl::OkStatus();
  }

  uint64_t count_;
  uint64_t begin_;
  uint64_t end_;
  std::map<std::string, int> wrong_;  // How often each wrong checksum has come.
};

class S3Store final : public ObjectStore {
 public:
  S3Store(S3Settings settings, S3Keys keys, StoreErrors* errors)
      : client_(std::move(settings), std::move(keys), errors), prefix_(client_.settings().prefix) {}

  absl::Status Put(const std::string& name, std::span<const std::string_view> pieces) override {
    // More servers check Content-MD5 than check a SHA-256, and one slow pass is enough.
    BF_ASSIGN_OR_RETURN(const std::string md5, Md5(pieces));
    const std::string checksum = Xxh3Hex(pieces);
    HttpResponse response;
    return client_.Send({.action = "write " + Describe(name),
                         .method = "PUT",
                         .key = prefix_ + name,
                         .headers = {"content-md5: " + absl::Base64Escape(md5),
                                     "content-type: application/octet-stream",
                                     absl::StrCat(kChecksumHeader, ": ", checksum)},
                         .body = pieces,
                         .accept =
                             [&](const HttpResponse& answer) {
                               return EtagDiffers(answer, md5) ? ReadBack(name, checksum)
                                                               : absl::OkStatus();
                             }},
                        response);
  }

  absl::Status GetRange(const std::string& name, ByteRange range, std::string& bytes) override {
    const ReadCheck check(range);
    HttpResponse response = {.body = std::move(bytes)};
    absl::Status status = client_.Send({.action = "read " + Describe(name),
                                        .key = prefix_ + name,
                                        .headers = check.Headers(),
                                        .accept = check},
                                       response);
    bytes = std::move(response.body);
    if (!status.ok()) bytes.clear();
    return status;
  }

  absl::Status Delete(const std::string& name) override {
    HttpResponse response;
    const absl::Status status = client_.Send(
        {.action = "delete " + Describe(name), .method = "DELETE", .key = prefix_ + name},
        response);
    return absl::IsNotFound(status) ? absl::OkStatus() : status;
  }

  absl::Status DeleteAll(std::span<const std::string> names) override {
    while (!names.empty()) {
      const size_t count = std::min(names.size(), kKeysPerDeletion);
      BF_RETURN_IF_ERROR(DeleteBatch(names.first(count)));
      names = names.subspan(count);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<std::string>> List(const std::string& prefix) override {
    S3Page page;
    std::set<std::string> tokens;
    // The delimiter leaves out the stores that lie below this one.
    S3Request request = {.action = "list " + Describe(""),
                         .query = {{"delimiter", "/"}, {"list-type", "2"}}};
    // Given part of a name as the prefix, SeaweedFS 4.09 loses every page but the first.
    if (!prefix_.empty()) request.query["prefix"] = prefix_;
    request.accept = [&](const HttpResponse& answer) -> absl::Status {
      BF_ASSIGN_OR_RETURN(page, ParseS3Page(answer.body));
      const auto is_asked_for = [&](const std::string& key) { return key.starts_with(prefix_); };
      if (std::ranges::all_of(page.keys, is_asked_for) && tokens.insert(page.next).second) {
        return absl::OkStatus();
      }
      return absl::UnavailableError("the listing is not the one that was asked for");
    };
    std::vector<std::string> names;
    HttpResponse response;
    do {
      BF_RETURN_IF_ERROR(client_.Send(request, response));
      for (const std::string& key : page.keys) {
        std::string name = key.substr(prefix_.size());
        // Some tools mark a folder with an object that has the folder's own name.
        if (!name.empty() && name.starts_with(prefix)) names.push_back(std::move(name));
      }
      request.query["continuation-token"] = page.next;
    } while (!page.next.empty());
    return names;
  }

  std::string Describe(const std::string& name) const override {
    const std::string url =
        std::string(kS3Scheme) + client_.settings().bucket + "/" + prefix_ + name;
    return std::string(absl::StripSuffix(url, "/"));
  }

 private:
  // An ETag need not be an MD5, so only the bytes can prove an upload wrong.
  absl::Status ReadBack(const std::string& name, const std::string& checksum) {
    HttpResponse response;
    const absl::Status read =
        client_.Send({.action = "read back " + Describe(name), .key = prefix_ + name}, response);
    if (!absl::IsNotFound(read)) BF_RETURN_IF_ERROR(read);
    if (read.ok() && ChecksumOf(response.body) == checksum) return absl::OkStatus();
    return absl::UnavailableError("the store has other bytes than were sent");
  }

  absl::Status DeleteBatch(std::span<const std::string> names) {
    const std::string document = FormatS3Deletion(prefix_, names);
    const std::array<std::string_view, 1> body = {document};
    BF_ASSIGN_OR_RETURN(const std::string md5, Md5(body));
    const auto accept = [](const HttpResponse& answer) -> absl::Status {
      BF_ASSIGN_OR_RETURN(const std::vector<S3Error> errors, ParseS3Deletion(answer.body));
      for (const S3Error& error : errors) {
        if (error.code != "NoSuchKey") return S3ErrorStatus(answer.status, error);
      }
      return absl::OkStatus();
    };
    HttpResponse response;
    return client_.Send(
        {.action = "delete objects of " + Describe(""),
         .method = "POST",
         .query = {{"delete", ""}},
         .headers = {"content-md5: " + absl::Base64Escape(md5), "content-type: application/xml"},
         .body = body,
         .accept = accept},
        response);
  }

  S3Client client_;
  const std::string prefix_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<ObjectStore>> OpenS3Store(S3Settings settings, StoreErrors* errors) {
  BF_ASSIGN_OR_RETURN(S3Keys keys, settings.keys.Read());
  return std::make_unique<S3Store>(std::move(settings), std::move(keys), errors);
}

}  // namespace binfleet
