#include "server/coordinator/delivery/refunds.h"

#include <algorithm>

namespace binfleet {

void RefundApplied(WorkerTable& workers, const DeliveryQueues& queues) {
  for (const WorkerTable::PendingRefund& refund : workers.PendingRefunds()) {
    const absl::StatusOr<WorkerTable::Entry> entry = workers.Find(refund.worker);
    if (entry.ok() && !entry->worker->profile.durable() &&
        queues.IsApplied(refund.worker, refund.book, refund.position.position)) {
      workers.RefundUpTo(refund.worker, refund.book, refund.position);
    }
  }
}

void AwaitRefunds(BookNumber book, WorkerTable& workers, const DeliveryQueues& queues,
                  const CancelCheck& check) {
  const auto is_awaited = [&](const WorkerTable::PendingRefund& refund) {
    return refund.book == book && workers.CheckHealthy(refund.worker).ok();
  };
  while (check().ok()) {
    RefundApplied(workers, queues);
    if (std::ranges::none_of(workers.PendingRefunds(), is_awaited)) return;
    queues.AwaitProgress(kPollInterval / 10);
  }
}

}  // namespace binfleet
