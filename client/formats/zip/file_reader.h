// Zip files as uhi.io.zip writes them: NAME.json for each histogram, and .npy members for arrays.
#ifndef BINFLEET_CLIENT_FORMATS_ZIP_FILE_READER_H_
#define BINFLEET_CLIENT_FORMATS_ZIP_FILE_READER_H_

#include <string>
#include <vector>

#include "client/formats/io/watcher.h"
#include "client/formats/uhi/stored_array.h"

namespace binfleet {

bool IsZipFile(const std::string& path);

// Large arrays wait in scratch files in `folder` while they are read.
absl::StatusOr<std::vector<StoredEntry>> OpenZipFile(const std::string& path,
                                                     const std::string& folder,
                                                     const Watcher& watcher);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_ZIP_FILE_READER_H_
