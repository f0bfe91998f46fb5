#include "client/formats/io/number.h"

#include <charconv>
#include <cmath>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "core/status.h"

namespace binfleet {
namespace {

// Python allows an underscore between two digits.
std::optional<double> ParseWithUnderscores(absl::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '_') {
      plain += text[i];
    } else if (i == 0 || i + 1 == text.size() || !absl::ascii_isdigit(text[i - 1]) ||
               !absl::ascii_isdigit(text[i + 1])) {
      return std::nullopt;
    }
  }
  return ParseReal(plain);
}

}  // namespace

std::optional<double> ParseReal(absl::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  if (absl::StartsWith(text, "+") && !absl::StartsWith(text, "+-")) text.remove_prefix(1);
  if (text.empty() || text.front() == '+' || text.back() == ')') return std::nullopt;  // nan(1)
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (end != text.data() + text.size()) {
    return *end == '_' ? ParseWithUnderscores(text) : std::nullopt;
  }
  // from_chars does not say whether such a number rounds to zero or to infinity.
  if (error == std::errc::result_out_of_range && !absl::SimpleAtod(text, &value)) {
    return std::nullopt;
  }
  return value;
}

absl::StatusOr<int64_t> ParseInteger(absl::string_view text) {
  if (int64_t value = 0; absl::SimpleAtoi(text, &value)) return value;
  const std::optional<double> real = ParseReal(text);
  if (!real) return Invalid("is not a number");
  if (!std::isfinite(*real) || *real != std::trunc(*real)) return Invalid("is not an integer");
  if (std::abs(*real) >= 0x1p53) return Invalid("is too large to read as an exact integer");
  return static_cast<int64_t>(*real);
}

absl::StatusOr<double> ToReal(absl::string_view text) {
  if (const std::optional<double> value = ParseReal(text)) return *value;
  return Invalid("'", text, "' is not a number");
}

absl::StatusOr<int64_t> ToInteger(absl::string_view text) {
  absl::StatusOr<int64_t> value = ParseInteger(text);
  if (!value.ok()) return Invalid("'", text, "' ", value.status().message());
  return value;
}

bool LooksLikeNumber(absl::string_view text) {
  return ParseReal(absl::StrReplaceAll(text, {{",", "."}})).has_value();
}

}  // namespace binfleet
