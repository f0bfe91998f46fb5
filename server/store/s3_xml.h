// The documents of S3's protocol. One that is cut short or malformed gives UNAVAILABLE.
#ifndef BINFLEET_SERVER_STORE_S3_XML_H_
#define BINFLEET_SERVER_STORE_S3_XML_H_

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace binfleet {

struct S3Error {
  std::string code;
  std::string message;
  std::string region;  // The right one, if a wrong one was the cause.
};

// Empty if the body is no error document, as with a proxy's.
S3Error ParseS3Error(const std::string& body);

struct S3Page {
  std::vector<std::string> keys;
  std::string next;  // The token of the next page. Empty on the last.
};

// Of ListObjectsV2.
absl::StatusOr<S3Page> ParseS3Page(const std::string& body);

// For DeleteObjects.
std::string FormatS3Deletion(const std::string& prefix, std::span<const std::string> names);
// Its answer has an error for each object that is still there.
absl::StatusOr<std::vector<S3Error>> ParseS3Deletion(const std::string& body);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_STORE_S3_XML_H_
