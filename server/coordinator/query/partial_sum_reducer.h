#ifndef BINFLEET_SERVER_COORDINATOR_QUERY_PARTIAL_SUM_REDUCER_H_
#define BINFLEET_SERVER_COORDINATOR_QUERY_PARTIAL_SUM_REDUCER_H_

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "binfleet/v1/fleet.pb.h"
#include "core/clock.h"
#include "core/compensated.h"
#include "core/reduction.h"
#include "server/coordinator/cluster/worker_table.h"
#include "server/runtime/executor.h"

namespace binfleet {

// Sums one piece of a read over the workers that hold parts of it. GPU workers all-reduce through
// NCCL and one of them sends the sum. The others each send their part, and so do GPU workers while
// NCCL is failing; those parts are added here, in the order of the workers. Thread-safe.
class PartialSumReducer {
 public:
  struct Job {
    std::function<worker_pb::CollectRequest(WorkerId)> request;
    CellFormat format;
    std::vector<WorkerPtr> holders;
    std::vector<WorkerPtr> ranks;           // None, or all GPU holders and perhaps more.
    Reduction reduction = Reduction::kSum;  // Maxima need a job with no ranks.
  };

  explicit PartialSumReducer(const Clock& clock) : clock_(clock) {}

  // Overwrites `sum`, which has the size of the piece.
  absl::Status Sum(const Job& job, std::span<Word> sum, const CancelCheck& check);

  // The same for the ranks alone. Returns false, with `sum` zeroed, if NCCL cannot be used.
  absl::StatusOr<bool> AllReduce(const Job& job, std::span<Word> sum, const CancelCheck& check)
      ABSL_LOCKS_EXCLUDED(mutex_);

  v1::FleetStatus::Merges Describe() const ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  // Only the thread whose turn it is may use this.
  struct Collective {
    std::vector<WorkerPtr> ranks;
    uint64_t number = 0;
    bool joined = false;
    absl::Duration retry_delay;  // 0 unless the latest attempt of these ranks has failed.
    MonotonicTime retry_at = -kNever;
  };

  // All ranks must see collectives in one order, so there is one at a time.
  absl::Status AwaitTurn(const CancelCheck& check) ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status Join(const CancelCheck& check);

  const Clock& clock_;
  Collective collective_;

  mutable absl::Mutex mutex_;
  bool idle_ ABSL_GUARDED_BY(mutex_) = true;
  v1::FleetStatus::Merges merges_ ABSL_GUARDED_BY(mutex_);
  // Each rank needs a thread, and only one collective runs at a time.
  Executor rank_calls_{SIZE_MAX};
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_QUERY_PARTIAL_SUM_REDUCER_H_
