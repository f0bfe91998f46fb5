#ifndef BINFLEET_SERVER_STORAGE_POSTGRES_URL_H_
#define BINFLEET_SERVER_STORAGE_POSTGRES_URL_H_

#include <string>

#include "absl/status/statusor.h"

namespace binfleet {

// A connection string of libpq, which may hold a password.
struct PostgresUrl {
  // Its errors never quote the text.
  static absl::StatusOr<PostgresUrl> Parse(const std::string& text);

  std::string text;
  std::string name;  // Without the user and any secret, for messages.
  bool has_password = false;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_STORAGE_POSTGRES_URL_H_
