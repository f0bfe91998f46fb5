#ifndef BINFLEET_CLIENT_FORMATS_UHI_ARRAY_READER_H_
#define BINFLEET_CLIENT_FORMATS_UHI_ARRAY_READER_H_

#include "client/formats/io/watcher.h"
#include "client/formats/uhi/stored_array.h"

namespace binfleet {

// Each of these checks arrays, dense or sparse, against the axes, and passes on their cells.

// The histogram's cells, from the binfleet section where it has them.
absl::Status ReadArrays(const StoredHistogram& histogram, const StoredArrays& arrays,
                        const CellRowSink& sink, const Watcher& watcher);

absl::Status ReadExactCells(const Spec& spec, StoredArray& table, const CellRowSink& sink,
                            const Watcher& watcher);

// These two take UHI's arrays alone, and so a spec with no NaN bins or fixed sums.
absl::Status ReadUhiCells(const Spec& spec, const StoredArrays& arrays, const CellRowSink& sink,
                          const Watcher& watcher);
// In place of a cell's words it gives the cell's number from each array, in the order of FieldsOf.
absl::Status ReadUhiNumbers(const Spec& spec, const StoredArrays& arrays, const CellRowSink& sink,
                            const Watcher& watcher);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_UHI_ARRAY_READER_H_
