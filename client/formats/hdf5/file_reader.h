#ifndef BINFLEET_CLIENT_FORMATS_HDF5_FILE_READER_H_
#define BINFLEET_CLIENT_FORMATS_HDF5_FILE_READER_H_

#include <string>
#include <vector>

#include "client/formats/uhi/stored_array.h"

namespace binfleet {

bool IsHdf5File(const std::string& path);
absl::StatusOr<std::vector<StoredEntry>> OpenHdf5File(const std::string& path);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_HDF5_FILE_READER_H_
