#ifndef BINFLEET_SERVER_COORDINATOR_DELIVERY_COALESCE_H_
#define BINFLEET_SERVER_COORDINATOR_DELIVERY_COALESCE_H_

#include <cstddef>

#include "server/protocol/messages.h"

namespace binfleet {

// Above this, copying a change costs more than launching a kernel for it.
inline constexpr size_t kMaxCoalescedBytes = 64 << 10;

// Joins small changes of one form to one histogram, because a GPU takes as long to launch a kernel
// for ten entries as for ten thousand. Data moves only to a later change, so its histogram is open
// by then; and no read falls between the changes of a request.
void Coalesce(worker_pb::ApplyRequest& request);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_DELIVERY_COALESCE_H_
