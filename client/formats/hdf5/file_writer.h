#ifndef BINFLEET_CLIENT_FORMATS_HDF5_FILE_WRITER_H_
#define BINFLEET_CLIENT_FORMATS_HDF5_FILE_WRITER_H_

#include <span>

#include "client/formats/cells/sorted_cells.h"
#include "client/formats/io/file.h"
#include "client/formats/uhi/contents.h"

namespace binfleet {

absl::Status WriteHdf5File(const Contents& contents, std::span<const HistogramCells> cells,
                           PendingFile& file);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_HDF5_FILE_WRITER_H_
