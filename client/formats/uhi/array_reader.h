#ifndef BINFLEET_CLIENT_FORMATS_UHI_ARRAY_READER_H_
#define BINFLEET_CLIENT_FORMATS_UHI_ARRAY_READER_H_

#include "client/formats/uhi/stored_array.h"
#include "client/formats/watcher.h"

namespace binfleet {

// Checks a histogram's arrays, dense or sparse, against its axes, and passes on their cells.
absl::Status ReadArrays(const Spec& spec, const StoredArrays& arrays, const StripSink& sink,
                        const Watcher& watcher);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_UHI_ARRAY_READER_H_
