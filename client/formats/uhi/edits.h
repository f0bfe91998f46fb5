// Other tools, such as `uhi add`, change a snapshot's arrays and keep its binfleet section.
#ifndef BINFLEET_CLIENT_FORMATS_UHI_EDITS_H_
#define BINFLEET_CLIENT_FORMATS_UHI_EDITS_H_

#include "absl/status/statusor.h"
#include "client/formats/io/watcher.h"
#include "client/formats/uhi/stored_array.h"

namespace binfleet {

// Whether the UHI arrays no longer hold what the binfleet section describes. It reads them all.
// Version 1 has no checksum of them, so only a disagreement with its exact cells shows.
absl::StatusOr<bool> ArraysWereEdited(const StoredHistogram& histogram, const StoredArrays& arrays,
                                      const Watcher& watcher);

// Makes it the histogram that its UHI arrays alone describe: rounded, and with no NaN bins.
absl::Status DropExactCells(StoredHistogram& histogram);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_UHI_EDITS_H_
