#ifndef BINFLEET_SERVER_COORDINATOR_ADMIN_DRAIN_H_
#define BINFLEET_SERVER_COORDINATOR_ADMIN_DRAIN_H_

#include <cstdint>

#include "server/coordinator/admin/membership_manager.h"
#include "server/coordinator/delivery/backpressure.h"
#include "server/coordinator/ingest/open_tasks.h"
#include "server/coordinator/query/pinned_read.h"

namespace binfleet {

// What a drain works with.
struct DrainContext {
  WorkerTable& workers;
  const BookCatalog& catalog;
  const OpenTasks& open_tasks;
  Backpressure& backpressure;
  MembershipManager& membership;
  ReadContext read;
};

// Moves a worker's cells to the others while fills go on, and then dismisses it. Each piece moves
// in one entry of the log, so a drain that is cut short loses nothing. Returns the bytes that
// moved.
absl::StatusOr<uint64_t> Drain(WorkerId worker, const DrainContext& context);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_ADMIN_DRAIN_H_
