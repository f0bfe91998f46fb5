#include "server/store/s3_keys.h"

#include <algorithm>
#include <fstream>

#include "absl/strings/ascii.h"
#include "core/status.h"

namespace binfleet {
namespace {

std::string Stripped(const std::string& text) {
  return std::string(absl::StripAsciiWhitespace(text));
}

S3Keys ReadProfile(std::istream& file, const std::string& profile) {
  S3Keys keys;
  bool inside = false;
  for (std::string line; std::getline(file, line);) {
    line = Stripped(line);
    if (line.starts_with('[')) inside = Stripped(line.substr(1, line.find(']') - 1)) == profile;
    const size_t equals = line.find('=');
    if (!inside || equals == std::string::npos) continue;
    const std::string name = absl::AsciiStrToLower(Stripped(line.substr(0, equals)));
    std::string value = Stripped(line.substr(equals + 1));
    value = value.substr(0, value.find_first_of(" \t"));  // A comment may follow.
    if (name == "aws_access_key_id") keys.id = value;
    if (name == "aws_secret_access_key") keys.secret = value;
    if (name == "aws_session_token") keys.token = value;
  }
  return keys;
}

bool HasAnyKey(const S3Keys& keys) { return !keys.id.empty() || !keys.secret.empty(); }

}  // namespace

absl::StatusOr<S3Keys> S3KeySource::Read() const {
  S3Keys keys = environment;
  if (!HasAnyKey(keys)) {
    std::ifstream text(file);
    if (!text) {
      return absl::FailedPreconditionError(
          "there are no keys for S3: AWS_ACCESS_KEY_ID is not set, and " + file + " is unreadable");
    }
    keys = ReadProfile(text, profile);
  }
  if (keys.id.empty() || keys.secret.empty()) {
    return absl::FailedPreconditionError(absl::StrCat(
        Describe(), " lacks ", keys.id.empty() ? "AWS_ACCESS_KEY_ID" : "AWS_SECRET_ACCESS_KEY"));
  }
  // These two go into headers.
  if (!std::ranges::all_of(keys.id + keys.token, absl::ascii_isgraph)) {
    return absl::FailedPreconditionError(
        Describe() + " has a space or another stray character in its key's id or session token");
  }
  return keys;
}

std::string S3KeySource::Describe() const {
  if (HasAnyKey(environment)) return "the environment";
  return absl::StrCat("the profile '", profile, "' of ", file);
}

}  // namespace binfleet
