#include "rpc/grants.h"

#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "core/status.h"

namespace binfleet {
namespace {

constexpr std::array kRightNames = {"read", "fill", "admin", "worker", "coordinator"};

absl::StatusOr<Grant> ParseLine(const std::string& line) {
  Grant grant;
  std::string right;
  std::istringstream words(line);
  words >> grant.name >> right >> grant.hash >> std::ws;
  std::getline(words, grant.prefix);
  // The star also shows that the line is whole. One that was cut short would cover more books.
  if (!grant.prefix.ends_with('*')) return Invalid("it is not of the form NAME RIGHT HASH PREFIX*");
  grant.prefix.pop_back();
  const auto* const found = std::ranges::find(kRightNames, absl::AsciiStrToLower(right));
  if (found == kRightNames.end()) {
    return Invalid("the right is none of read, fill, admin, worker and coordinator");
  }
  grant.right = static_cast<Right>(found - kRightNames.begin());
  absl::AsciiStrToLower(&grant.hash);
  if (grant.hash.size() != size_t{2} * SHA256_DIGEST_LENGTH ||
      !std::ranges::all_of(grant.hash, absl::ascii_isxdigit)) {
    return Invalid("the hash is not a SHA-256 of 64 hexadecimal digits");
  }
  return grant;
}

}  // namespace

const char* RightName(Right right) { return kRightNames[static_cast<size_t>(right)]; }

bool Includes(Right held, Right needed) {
  return held == needed || (needed < held && held <= Right::kAdmin);
}

std::string HashToken(const std::string& token) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return absl::BytesToHexString(digest);
}

absl::StatusOr<std::vector<Grant>> ParseGrants(const std::string& text) {
  std::vector<Grant> grants;
  int number = 0;
  for (const absl::string_view raw : absl::StrSplit(text, '\n')) {
    ++number;
    const std::string line(absl::StripAsciiWhitespace(raw));
    if (line.empty() || line.starts_with('#')) continue;
    absl::StatusOr<Grant> grant = ParseLine(line);
    if (!grant.ok()) return Annotate(grant.status(), "line ", number);
    grants.push_back(*std::move(grant));
  }
  return grants;
}

absl::StatusOr<std::string> FormatGrant(const Grant& grant) {
  const auto plain = [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
  };
  if (grant.name.empty() || !std::ranges::all_of(grant.name, plain)) {
    return Invalid("a token's name is made of letters, digits, '-', '_' and '.'");
  }
  if (grant.prefix.starts_with(' ') || std::ranges::any_of(grant.prefix, absl::ascii_iscntrl) ||
      grant.prefix.find_first_of("*/") != std::string::npos) {
    return Invalid("a prefix is the start of books' names, with no '*', '/', control character or ",
                   "leading space");
  }
  return absl::StrCat(grant.name, " ", RightName(grant.right), " ", grant.hash, " ", grant.prefix,
                      "*\n");
}

}  // namespace binfleet
