#ifndef BINFLEET_SERVER_COORDINATOR_ADMIN_DRAIN_H_
#define BINFLEET_SERVER_COORDINATOR_ADMIN_DRAIN_H_

#include <cstdint>

#include "server/coordinator/service/coordinator.h"

namespace binfleet {

// Moves a worker's cells to the others, and dismisses it. Returns the bytes that it has moved.
//
// Cells add, so nothing has to stop. New fills go to other workers from the start, and each piece
// is then added there and zeroed here in one position of the journal. Reads sum over both.
absl::StatusOr<uint64_t> Drain(WorkerId worker, Coordinator& coordinator,
                               const ReadContext& context);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_ADMIN_DRAIN_H_
