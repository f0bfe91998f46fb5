#ifndef BINFLEET_SERVER_COORDINATOR_ADMIN_DRAIN_H_
#define BINFLEET_SERVER_COORDINATOR_ADMIN_DRAIN_H_

#include <cstdint>

#include "core/cancel_check.h"
#include "server/coordinator/admin/membership_manager.h"

namespace binfleet {

// Has a worker's shards saved and moved while fills go on, and then dismisses it. A drain that is
// cut short loses nothing. Returns the bytes that the worker held.
absl::StatusOr<uint64_t> Drain(WorkerId worker, ShardTable& shards, MembershipManager& membership,
                               const CancelCheck& check);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_ADMIN_DRAIN_H_
