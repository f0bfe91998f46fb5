#ifndef BINFLEET_SERVER_STORE_S3_KEYS_H_
#define BINFLEET_SERVER_STORE_S3_KEYS_H_

#include <string>

#include "absl/status/statusor.h"

namespace binfleet {

struct S3Keys {
  bool operator==(const S3Keys&) const = default;

  std::string id;
  std::string secret;
  std::string token;  // Only temporary keys have one.
};

// Where the keys come from: the environment if it has any, or else a profile in a file.
struct S3KeySource {
  // Reads the file each time. Errors quote no key.
  absl::StatusOr<S3Keys> Read() const;
  // For messages.
  std::string Describe() const;

  S3Keys environment;
  std::string file;
  std::string profile;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_STORE_S3_KEYS_H_
