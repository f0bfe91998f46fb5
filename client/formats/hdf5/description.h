// A histogram's description as an HDF5 group, laid out as uhi.io.hdf5 has it.
#ifndef BINFLEET_CLIENT_FORMATS_HDF5_DESCRIPTION_H_
#define BINFLEET_CLIENT_FORMATS_HDF5_DESCRIPTION_H_

#include <string>

#include "client/formats/hdf5/library.h"
#include "client/formats/uhi/contents.h"
#include "client/formats/uhi/reader.h"

namespace binfleet::h5 {

// Writes all but the arrays of cells.
absl::Status WriteDescription(hid_t group, const Contents& contents, size_t position);

absl::StatusOr<Description> ReadDescription(hid_t group, const std::string& name);

}  // namespace binfleet::h5

#endif  // BINFLEET_CLIENT_FORMATS_HDF5_DESCRIPTION_H_
