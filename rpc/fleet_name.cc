#include "rpc/fleet_name.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/status.h"

namespace binfleet {
namespace {

constexpr char kField[] = "binfleet-name:";
constexpr size_t kMaxNameBytes = 253;
constexpr size_t kMaxLabelBytes = 63;

bool IsLabel(absl::string_view label) {
  const auto allowed = [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_'; };
  return !label.empty() && label.size() <= kMaxLabelBytes && std::ranges::all_of(label, allowed);
}

absl::Status CheckName(const std::string& name) {
  const std::vector<absl::string_view> labels = absl::StrSplit(name, '.');
  // SNI cannot carry an IP address.
  if (name.size() > kMaxNameBytes || !std::ranges::all_of(labels, IsLabel) ||
      std::ranges::all_of(labels.back(), absl::ascii_isdigit)) {
    return Invalid("the fleet's name '", name, "' is not a DNS name, such as fleet.example.org");
  }
  // Otherwise a worker could pass for the coordinator.
  if (absl::EndsWithIgnoreCase(name, ".binfleet")) {
    return Invalid("a fleet cannot be named ", name, ": names in .binfleet are the daemons' roles");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::string> FleetNameLine(const std::string& name) {
  BF_RETURN_IF_ERROR(CheckName(name));
  return absl::StrCat(kField, " ", name, "\n");
}

absl::StatusOr<std::string> FindFleetName(const std::string& authority) {
  for (absl::string_view line : absl::StrSplit(authority, '\n')) {
    if (absl::StartsWith(line, "-----BEGIN")) break;
    if (!absl::ConsumePrefix(&line, kField)) continue;
    std::string name(absl::StripAsciiWhitespace(line));
    BF_RETURN_IF_ERROR(CheckName(name));
    return name;
  }
  return std::string();
}

}  // namespace binfleet
