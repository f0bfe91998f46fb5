#ifndef BINFLEET_SERVER_COORDINATOR_SERVICE_FILL_CALL_H_
#define BINFLEET_SERVER_COORDINATOR_SERVICE_FILL_CALL_H_

#include "server/coordinator/service/coordinator.h"
#include "server/rpc/server_call.h"

namespace binfleet {

// Runs the task of a Fill call, from its first message to its answer. Each step runs on the fill
// executor, and between steps the call holds no thread.
void RunFill(Coordinator& coordinator, const CallPtr& call, const v1::FillRequest& first);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_SERVICE_FILL_CALL_H_
