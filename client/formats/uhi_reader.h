#ifndef BINFLEET_CLIENT_FORMATS_UHI_READER_H_
#define BINFLEET_CLIENT_FORMATS_UHI_READER_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/spec.h"

namespace binfleet {

// Reads UHI JSON of the form {name: histogram}, in the file's order. A histogram that has been
// filled is refused, since booking would drop its contents.
absl::StatusOr<std::vector<Booking>> ReadUhiTemplates(const std::string& path);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_UHI_READER_H_
