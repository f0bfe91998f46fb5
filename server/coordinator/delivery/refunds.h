// Frees the memory of removed histograms for other tasks, once their workers have let go of it. A
// worker with a data directory does so only with its next checkpoint, which the Checkpointer makes.
#ifndef BINFLEET_SERVER_COORDINATOR_DELIVERY_REFUNDS_H_
#define BINFLEET_SERVER_COORDINATOR_DELIVERY_REFUNDS_H_

#include "server/coordinator/cluster/worker_table.h"
#include "server/coordinator/delivery/delivery_queues.h"

namespace binfleet {

// For the workers that run --in-memory. It never waits.
void RefundApplied(WorkerTable& workers, const DeliveryQueues& queues);

// Waits until no healthy worker has a refund pending for the book, or `check` fails.
void AwaitRefunds(BookNumber book, WorkerTable& workers, const DeliveryQueues& queues,
                  const CancelCheck& check);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_DELIVERY_REFUNDS_H_
