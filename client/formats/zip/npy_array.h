#ifndef BINFLEET_CLIENT_FORMATS_ZIP_NPY_ARRAY_H_
#define BINFLEET_CLIENT_FORMATS_ZIP_NPY_ARRAY_H_

#include <memory>
#include <string>

#include "client/formats/uhi/stored_array.h"
#include "client/formats/zip/archive.h"

namespace binfleet {

// Opens an array of numbers in NumPy's .npy format. A member can only be read from start to end,
// so the first fetch copies it, to a scratch file in `folder` if it is large.
absl::StatusOr<std::unique_ptr<StoredArray>> OpenNpyArray(ZipMember member,
                                                          const std::string& folder);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_ZIP_NPY_ARRAY_H_
