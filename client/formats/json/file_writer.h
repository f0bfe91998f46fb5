#ifndef BINFLEET_CLIENT_FORMATS_JSON_FILE_WRITER_H_
#define BINFLEET_CLIENT_FORMATS_JSON_FILE_WRITER_H_

#include <span>

#include "client/formats/cells/sorted_cells.h"
#include "client/formats/io/file.h"
#include "client/formats/io/json_writer.h"
#include "client/formats/uhi/contents.h"
#include "client/histogram.h"

namespace binfleet {

absl::Status WriteJsonFile(const Contents& contents, std::span<const HistogramCells> cells,
                           PendingFile& file);

// Writes a whole dense histogram, with its NaN bins folded.
void WriteUhi(Histogram histogram, JsonWriter& json);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_JSON_FILE_WRITER_H_
