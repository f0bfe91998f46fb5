#include "server/storage/postgres_url.h"

#include <libpq-fe.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <memory>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/status.h"

namespace binfleet {
namespace {

absl::Status Malformed() {
  return Invalid(
      "--database takes a URL such as postgresql://USER@HOST:PORT/NAME, in which characters like "
      "@ / ? % of a password are percent-encoded");
}

}  // namespace

absl::StatusOr<PostgresUrl> PostgresUrl::Parse(const std::string& text) {
  // libpq's own message would quote the password.
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> options(
      PQconninfoParse(text.c_str(), nullptr), PQconninfoFree);
  if (options == nullptr) return Malformed();
  PostgresUrl url = {.text = text};
  std::map<std::string, std::string> values;
  for (const PQconninfoOption* option = options.get(); option->keyword != nullptr; ++option) {
    const bool is_secret = option->dispchar[0] == '*';
    url.has_password = url.has_password || (is_secret && option->val != nullptr);
    const char* value = option->val;
    // After a wrong separator it is part of another value, which messages may quote.
    if (value != nullptr && absl::StrContains(absl::AsciiStrToLower(value), "password=")) {
      return Malformed();
    }
    if (value == nullptr && option->envvar != nullptr) value = std::getenv(option->envvar);
    if (value != nullptr && !is_secret) values[option->keyword] = value;
  }
  const std::string& host = values[values["host"].empty() ? "hostaddr" : "host"];
  // The rest of a password with such a character is taken for one of these.
  const auto is_of_ports = [](char c) { return absl::ascii_isdigit(c) || c == ','; };
  if (absl::StrContains(host + values["dbname"], '@') ||
      !std::ranges::all_of(values["port"], is_of_ports)) {
    return Malformed();
  }
  std::vector<std::string> hosts = absl::StrSplit(host, ',');
  const std::vector<std::string> ports = absl::StrSplit(values["port"], ',');
  for (size_t i = 0; i < hosts.size(); ++i) {
    const std::string& port = ports[std::min(i, ports.size() - 1)];
    if (!port.empty()) hosts[i] += ":" + port;
  }
  url.name = absl::StrCat("postgresql://", absl::StrJoin(hosts, ","), "/", values["dbname"]);
  return url;
}

}  // namespace binfleet
