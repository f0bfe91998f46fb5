#ifndef BINFLEET_CLIENT_FORMATS_JSON_FILE_READER_H_
#define BINFLEET_CLIENT_FORMATS_JSON_FILE_READER_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "client/formats/io/spill_buffer.h"
#include "client/formats/io/watcher.h"
#include "client/formats/uhi/stored_array.h"

namespace binfleet {

// Arrays wait in a scratch file in `folder`, since JSON can only be read from start to end.
// `hash` gets the ContentHash of the file's bytes.
absl::StatusOr<std::vector<StoredEntry>> OpenJsonFile(const std::string& path,
                                                      const std::string& folder,
                                                      const Watcher& watcher, std::string& hash);

// Gives the next `size` bytes, or fewer at the end.
using ByteSource = std::function<absl::StatusOr<std::string>(size_t size)>;
using ArrayOpener =
    std::function<absl::StatusOr<std::unique_ptr<StoredArray>>(const std::string& name)>;

// Reads one histogram, in which a string may stand for an array that `open_array` has.
absl::StatusOr<StoredEntry> ReadJsonHistogram(const std::string& name, const ByteSource& source,
                                              const ArrayOpener& open_array,
                                              std::shared_ptr<SpillBuffer> spilled,
                                              const Watcher& watcher);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_JSON_FILE_READER_H_
