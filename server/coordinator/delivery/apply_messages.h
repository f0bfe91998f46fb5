#ifndef BINFLEET_SERVER_COORDINATOR_DELIVERY_APPLY_MESSAGES_H_
#define BINFLEET_SERVER_COORDINATOR_DELIVERY_APPLY_MESSAGES_H_

#include <span>
#include <vector>

#include "server/coordinator/cluster/worker_client.h"
#include "server/coordinator/delivery/delivery_queues.h"

namespace binfleet {

// The messages of one Apply call, in which the worker applies each while the next is on its way.
// Large changes are not copied, and small ones are coalesced. The last message has no changes.
std::vector<WorkerClient::ApplyMessage> ToApplyMessages(std::span<const QueuedChange> changes,
                                                        const worker_pb::Membership& membership);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_DELIVERY_APPLY_MESSAGES_H_
