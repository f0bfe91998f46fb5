// Sizes as users write them, in flags, configuration files and Python alike.
#ifndef BINFLEET_CORE_SIZE_H_
#define BINFLEET_CORE_SIZE_H_

#include <cerrno>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <string>

#include "absl/numeric/int128.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "core/status.h"

namespace binfleet {

// Reads "4096", "2GB", "0.5GiB", "512mi" and whatever FormatBytes prints. Units have any case, and
// count in powers of 1000, or with an "i" of 1024. A fraction is rounded to whole bytes.
inline absl::StatusOr<uint64_t> ParseSize(absl::string_view text) {
  const absl::Status malformed =
      Invalid("'", text, "' is not a size; write bytes, or a number and a unit: 500MB, 0.5GiB");
  const std::string lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  if (lower.empty()) return malformed;
  const size_t digits = lower.find_last_not_of("abcdefghijklmnopqrstuvwxyz") + 1;
  const std::string number(digits == 0 ? "1" : absl::StripAsciiWhitespace(lower.substr(0, digits)));

  absl::string_view unit = absl::StripSuffix(absl::string_view(lower).substr(digits), "b");
  uint64_t factor = 1;
  if (!unit.empty()) {
    const uint64_t base = absl::ConsumeSuffix(&unit, "i") ? 1024 : 1000;
    const size_t power = absl::string_view("kmgtpe").find(unit);
    if (unit.size() != 1 || power == absl::string_view::npos) return malformed;
    for (size_t i = 0; i <= power; ++i) factor *= base;
  }
  if (number[0] == '-') return Invalid("'", text, "' is not a positive size");

  const absl::Status too_large = Invalid("'", text, "' is too large; a size is under 16 EiB");
  char* end = nullptr;
  errno = 0;
  const int radix = number.starts_with("0x") ? 16 : 10;
  const absl::uint128 whole = absl::uint128(std::strtoull(number.c_str(), &end, radix)) * factor;
  if (end == number.data() + number.size()) {
    if (errno == ERANGE || whole > UINT64_MAX) return too_large;
    return static_cast<uint64_t>(whole);
  }
  double value = 0;
  if (!absl::SimpleAtod(number, &value) || std::isnan(value)) return malformed;
  const double bytes = std::round(value * static_cast<double>(factor));
  if (bytes >= 0x1p64) return too_large;
  if (bytes != value && (factor == 1 || bytes == 0)) {
    return Invalid("'", text, "' is not a whole number of bytes; give a larger unit: 0.5GiB");
  }
  return static_cast<uint64_t>(bytes);
}

}  // namespace binfleet

#endif  // BINFLEET_CORE_SIZE_H_
