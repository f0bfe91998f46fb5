#include "rpc/credentials.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "core/status.h"
#include "rpc/fleet_name.h"
#include "rpc/host_port.h"

namespace binfleet {
namespace {

constexpr size_t kMaxFileBytes = 4 << 20;
constexpr size_t kMaxTokenBytes = 1024;

std::string Environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

absl::Status CheckToken(const std::string& token) {
  if (token.size() <= kMaxTokenBytes && std::ranges::all_of(token, absl::ascii_isgraph)) {
    return absl::OkStatus();
  }
  return Invalid("a token is one word of up to ", kMaxTokenBytes, " ASCII characters");
}

// `shown` stands for the path in errors.
absl::StatusOr<std::string> Read(const std::string& path, const std::string& shown) {
  const auto close = [](FILE* file) { static_cast<void>(std::fclose(file)); };
  const std::unique_ptr<FILE, decltype(close)> file(std::fopen(path.c_str(), "re"), close);
  std::string text;
  if (file != nullptr) {
    for (int next = 0; text.size() <= kMaxFileBytes && (next = std::getc(file.get())) != EOF;) {
      text += static_cast<char>(next);
    }
  }
  if (file == nullptr || std::ferror(file.get()) != 0) {
    return Invalid(absl::ErrnoToStatus(errno, "cannot read " + shown).message());
  }
  if (text.size() > kMaxFileBytes) return Invalid(shown, " is larger than 4 MiB");
  return std::string(absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xEF\xBB\xBF")));
}

}  // namespace

absl::StatusOr<std::string> ReadCredential(const std::string& path) { return Read(path, path); }

absl::StatusOr<std::string> ReadAuthority(const std::string& path) {
  BF_ASSIGN_OR_RETURN(const std::string text, ReadCredential(path));
  if (!absl::StrContains(text, "-----BEGIN CERTIFICATE-----")) {
    return Invalid(path, " holds no PEM certificate");
  }
  BF_RETURN_IF_ERROR(Annotate(FindFleetName(text).status(), path));
  return text + "\n";
}

absl::StatusOr<std::string> ReadToken(const std::string& path) {
  // A path without a folder or a suffix may be the token itself, given by mistake.
  const bool is_path = path.find_first_of("/.") != std::string::npos;
  const std::string shown = is_path ? path : "the token file";
  BF_ASSIGN_OR_RETURN(std::string token, Read(path, shown));
  if (token.empty()) return Invalid(shown, " is empty");
  BF_RETURN_IF_ERROR(Annotate(CheckToken(token), shown));
  return token;
}

absl::StatusOr<std::string> FindToken(const std::string& token_file) {
  if (!token_file.empty()) return ReadToken(token_file);
  std::string token(absl::StripAsciiWhitespace(Environment("BINFLEET_TOKEN")));
  BF_RETURN_IF_ERROR(Annotate(CheckToken(token), "BINFLEET_TOKEN"));
  const std::string path = Environment("BINFLEET_TOKEN_FILE");
  if (!token.empty() || path.empty()) return token;
  return ReadToken(path);
}

absl::StatusOr<Credentials> Credentials::Load(const std::string& tls_ca_file,
                                              const std::string& token_file) {
  Credentials credentials;
  const std::string path = tls_ca_file.empty() ? Environment("BINFLEET_TLS_CA") : tls_ca_file;
  if (!path.empty()) {
    BF_ASSIGN_OR_RETURN(credentials.authority, ReadAuthority(path));
  }
  BF_ASSIGN_OR_RETURN(credentials.token, FindToken(token_file));
  return credentials;
}

absl::Status Credentials::CheckFor(const std::string& address) const {
  BF_ASSIGN_OR_RETURN(const HostPort peer, HostPort::Parse(address));
  BF_RETURN_IF_ERROR(CheckToken(token));
  if (token.empty() || !authority.empty() || peer.loopback()) return absl::OkStatus();
  return Invalid("a token is not sent to ", address,
                 " without TLS; name the fleet's ca.crt, as in BINFLEET_TLS_CA");
}

}  // namespace binfleet
