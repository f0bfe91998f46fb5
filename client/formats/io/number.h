// Numbers as people write them.
#ifndef BINFLEET_CLIENT_FORMATS_IO_NUMBER_H_
#define BINFLEET_CLIENT_FORMATS_IO_NUMBER_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace binfleet {

// Accepts the ASCII text that Python's float() accepts, and gives the same bits.
std::optional<double> ParseReal(absl::string_view text);

// Exact over 64 bits. Whole numbers such as 3.0 and 1e6 are accepted too. An error's message
// continues a sentence that starts with the text.
absl::StatusOr<int64_t> ParseInteger(absl::string_view text);

// The same two, with errors that quote the text.
absl::StatusOr<double> ToReal(absl::string_view text);
absl::StatusOr<int64_t> ToInteger(absl::string_view text);

// Whether it is a number, be its decimal mark a point or a comma.
bool LooksLikeNumber(absl::string_view text);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_IO_NUMBER_H_
