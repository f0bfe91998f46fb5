#ifndef BINFLEET_SERVER_COORDINATOR_QUERY_STORED_COPY_H_
#define BINFLEET_SERVER_COORDINATOR_QUERY_STORED_COPY_H_

#include "proto/cell_encoder.h"
#include "server/coordinator/query/pinned_read.h"

namespace binfleet {

// Passes on a histogram as it is stored, shard by shard, with the source's blocks numbered without
// gaps. No two of its shards may have the same cell.
absl::Status CopyStoredCells(const PinnedRead& read, const TermSource& source,
                             CellEncoder& encoder);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_QUERY_STORED_COPY_H_
