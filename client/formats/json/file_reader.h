#ifndef BINFLEET_CLIENT_FORMATS_JSON_FILE_READER_H_
#define BINFLEET_CLIENT_FORMATS_JSON_FILE_READER_H_

#include <string>
#include <vector>

#include "client/formats/uhi/stored_array.h"
#include "client/formats/watcher.h"

namespace binfleet {

// Arrays wait in a scratch file in `folder`, since JSON can only be read from start to end.
absl::StatusOr<std::vector<StoredEntry>> OpenJsonFile(const std::string& path,
                                                      const std::string& folder,
                                                      const Watcher& watcher);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_JSON_FILE_READER_H_
