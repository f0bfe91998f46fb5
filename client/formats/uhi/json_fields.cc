#include "client/formats/uhi/json_fields.h"

#include <cmath>

#include "absl/strings/numbers.h"

namespace binfleet {

std::string HashText(uint64_t hash) { return absl::StrCat(absl::Hex(hash, absl::kZeroPad16)); }

const char* Convert(const nlohmann::json& value, bool& out) {
  if (!value.is_boolean()) return "true or false";
  value.get_to(out);
  return nullptr;
}

const char* Convert(const nlohmann::json& value, double& out) {
  if (!value.is_number()) return "a number";
  value.get_to(out);
  return nullptr;
}

const char* Convert(const nlohmann::json& value, int64_t& out) {
  const double number = value.is_number() ? value.get<double>() : NAN;
  const bool whole = value.is_number_unsigned() ? value.get<uint64_t>() <= INT64_MAX
                     : value.is_number_float()
                         ? std::abs(number) < 0x1p53 && number == std::trunc(number)
                         : value.is_number();
  if (!whole) return "a 64-bit integer";
  value.get_to(out);
  return nullptr;
}

const char* Convert(const nlohmann::json& value, std::string& out) {
  if (!value.is_string()) return "a string";
  value.get_to(out);
  return nullptr;
}

uint64_t Fields::GetHash(const char* key) {
  uint64_t hash = 0;
  if (Has(key) && !absl::SimpleHexAtoi(Get<std::string>(key), &hash)) {
    Fail("'", key, "' must be 16 hexadecimal digits");
  }
  return hash;
}

}  // namespace binfleet
