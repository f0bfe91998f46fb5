#include "core/label.h"

#include <algorithm>

#include "absl/hash/hash.h"
#include "absl/strings/ascii.h"
#include "core/bytes.h"
#include "core/limits.h"
#include "core/status.h"
#include "nlohmann/json.hpp"

namespace binfleet {

size_t LabelHash::operator()(const Label& label) const {
  return std::visit([](const auto& value) { return absl::HashOf(value); }, label);
}

size_t LabelHash::operator()(const BlockLabels& labels) const {
  size_t hash = 0;
  for (const Label& label : labels) hash = absl::HashOf(hash, (*this)(label));
  return hash;
}

uint64_t Footprint(const BlockLabels& labels) {
  uint64_t bytes = 64;
  for (const Label& label : labels) {
    const auto* text = std::get_if<std::string>(&label);
    bytes += sizeof(label) + (text == nullptr ? 0 : text->size());
  }
  return bytes;
}

absl::Status CheckLabelBytes(uint64_t footprints) {
  if (footprints <= kMaxLabelBytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "the label combinations would take more than the limit of ", FormatBytes(kMaxLabelBytes),
      "; put identifiers on an integer axis, where empty bins cost nothing"));
}

std::string LabelText(const Label& label) {
  return std::visit([](const auto& value) { return absl::StrCat(value); }, label);
}

absl::Status CheckText(absl::string_view what, absl::string_view text) {
  if (text.size() > kMaxNameBytes) {
    return Invalid(what, " has ", text.size(), " bytes; the limit is ", kMaxNameBytes);
  }
  if (std::ranges::all_of(text, absl::ascii_isascii)) return absl::OkStatus();
  try {
    // nlohmann::json is the only dependency that has a public call to validate UTF-8.
    (void)nlohmann::json(std::string(text)).dump();
  } catch (const nlohmann::json::type_error&) {
    return Invalid(what, " is not UTF-8");
  }
  return absl::OkStatus();
}

}  // namespace binfleet
