#include "server/store/checksums.h"

#include <openssl/evp.h>

#include <array>
#include <memory>

#include "absl/strings/str_cat.h"

#define XXH_STATIC_LINKING_ONLY  // For a state on the stack.
#include "xxhash.h"

namespace binfleet {

absl::StatusOr<std::string> Md5(std::span<const std::string_view> pieces) {
  // It only detects damage, so a host in FIPS mode may use it.
  static const EVP_MD* const kMd5 = EVP_MD_fetch(nullptr, "MD5", "-fips");
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> state(EVP_MD_CTX_new(),
                                                                      EVP_MD_CTX_free);
  bool ok = kMd5 != nullptr && state && EVP_DigestInit_ex(state.get(), kMd5, nullptr) == 1;
  for (const std::string_view piece : pieces) {
    ok = ok && EVP_DigestUpdate(state.get(), piece.data(), piece.size()) == 1;
  }
  std::array<unsigned char, 16> digest;
  if (!ok || EVP_DigestFinal_ex(state.get(), digest.data(), nullptr) != 1) {
    return absl::FailedPreconditionError("this host's OpenSSL offers no MD5, which S3 needs");
  }
  return std::string(digest.begin(), digest.end());
}

std::string Xxh3Hex(std::span<const std::string_view> pieces) {
  XXH3_state_t state;
  XXH3_64bits_reset(&state);
  for (const std::string_view piece : pieces)
    XXH3_64bits_update(&state, piece.data(), piece.size());
  return absl::StrCat(absl::Hex(XXH3_64bits_digest(&state), absl::kZeroPad16));
}

}  // namespace binfleet
