#ifndef BINFLEET_SERVER_COORDINATOR_CLUSTER_WORKER_TABLE_H_
#define BINFLEET_SERVER_COORDINATOR_CLUSTER_WORKER_TABLE_H_

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "core/clock.h"
#include "server/coordinator/cluster/worker_client.h"
#include "server/protocol/log_position.h"

namespace binfleet {

// A worker, for one membership.
struct WorkerHandle {
  WorkerId id() const { return membership.worker(); }
  bool has_gpu() const;
  std::string Describe() const;  // "worker 3 (HOST:PORT)"

  worker_pb::Membership membership;
  worker_pb::Profile profile;
  std::unique_ptr<WorkerClient> client;
};

using WorkerPtr = std::shared_ptr<const WorkerHandle>;

// The workers, their last heartbeats, and how much of their budgets is taken. Thread-safe.
class WorkerTable {
 public:
  struct Entry {
    uint64_t budget() const { return worker->profile.memory_budget(); }
    uint64_t free() const { return budget() > used ? budget() - used : 0; }
    uint64_t claimed() const { return std::max<int64_t>(claims, 0); }
    bool away() const;

    WorkerPtr worker;
    uint64_t used = 0;
    // An estimate of the memory that open tasks may need on this worker. It balances placement, and
    // is not charged to the budget.
    int64_t claims = 0;
    MonotonicTime last_heartbeat;
    absl::Duration silence;  // From then until this entry was looked up.
    bool unreachable = false;
    bool draining = false;  // It takes no new ranges or shards, and its own move away.
    bool imported = false;  // See Standing.
    std::string checkpoint_error;
  };

  explicit WorkerTable(const Clock& clock = Clock::Real()) : clock_(clock) {}

  const Clock& clock() const { return clock_; }

  // This counts as a heartbeat.
  void Add(WorkerPtr worker);
  void Remove(WorkerId worker);

  // Empty for a membership that is not, or no longer, in the fleet.
  std::optional<Entry> RecordHeartbeat(const worker_pb::Membership& membership);
  // For when the coordinator itself was not listening, so that the silence was not the workers'.
  void ResetHeartbeats();

  // A worker that cannot be called is away, whether or not it sends heartbeats.
  void SetUnreachable(WorkerId worker, bool unreachable);
  void SetCheckpointError(WorkerId worker, std::string error);
  absl::Status BeginDrain(WorkerId worker);
  void SetDraining(WorkerId worker, bool draining);
  void SetImported(WorkerId worker);

  std::vector<Entry> List() const;  // By id.
  absl::StatusOr<Entry> Find(WorkerId worker) const;
  // UNAVAILABLE, with the worker's name, if it is away or gone.
  absl::StatusOr<WorkerPtr> FindPresent(WorkerId worker) const;
  // UNAVAILABLE if the worker, or any, is away or cannot make checkpoints, so that the log cannot
  // be truncated.
  absl::Status CheckHealthy(WorkerId worker) const;
  absl::Status CheckAllHealthy() const;

  void AddUsed(WorkerId worker, int64_t bytes);
  void AddClaim(WorkerId worker, int64_t bytes);

 private:
  // Does nothing if the worker has gone.
  template <typename Change>
  void Update(WorkerId worker, const Change& change) ABSL_LOCKS_EXCLUDED(mutex_);
  Entry WithSilence(Entry entry) const;

  const Clock& clock_;
  mutable absl::Mutex mutex_;
  std::map<WorkerId, Entry> entries_ ABSL_GUARDED_BY(mutex_);
};

// The refusal of a task whose cells have no room.
absl::Status DoesNotFit(const std::string& why);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_CLUSTER_WORKER_TABLE_H_
