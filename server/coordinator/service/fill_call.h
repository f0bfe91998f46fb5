#ifndef BINFLEET_SERVER_COORDINATOR_SERVICE_FILL_CALL_H_
#define BINFLEET_SERVER_COORDINATOR_SERVICE_FILL_CALL_H_

#include <memory>

#include "kernels/backend.h"
#include "server/coordinator/ingest/open_tasks.h"
#include "server/coordinator/service/activity.h"
#include "server/coordinator/service/committer.h"
#include "server/rpc/server_call.h"
#include "server/runtime/executor.h"
#include "server/storage/spill_file.h"

namespace binfleet {

// Smaller fills are staged and committed on gRPC's thread, which takes about as long as waking
// another would.
inline constexpr size_t kInlineFillBytes = size_t{16} << 10;

// What a coordinator has for routing tasks, whether or not it leads.
struct FillResources {
  Backend& binner;
  SpillFile& spill_file;
  OpenTasks& open_tasks;
  Executor& fill_executor;
  Executor& store_executor;  // For commits that write a segment first.
  Counter& routed_bytes;     // See FleetStatus.Coordinator.
};

// Runs the task of a Fill call, from its first message to its answer. Each step runs on the fill
// executor, and between steps the call holds no thread.
void RunFill(const FillResources& resources, std::unique_ptr<Committer> committer,
             const CallPtr& call, const ReceivedMessage& first);

// glibc keeps freed memory for reuse, which suits tasks that keep coming, but not one that failed.
// This gives such memory back to the system, if there is much of it.
void TrimAfterFailedTasks();

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_SERVICE_FILL_CALL_H_
