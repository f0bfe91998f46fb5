// Checksums of pieces, as if they were joined.
#ifndef BINFLEET_SERVER_STORE_CHECKSUMS_H_
#define BINFLEET_SERVER_STORE_CHECKSUMS_H_

#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace binfleet {

// Its 16 bytes.
absl::StatusOr<std::string> Md5(std::span<const std::string_view> pieces);

// The 64-bit one, in 16 hexadecimal digits.
std::string Xxh3Hex(std::span<const std::string_view> pieces);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_STORE_CHECKSUMS_H_
