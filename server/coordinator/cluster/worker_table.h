#ifndef BINFLEET_SERVER_COORDINATOR_CLUSTER_WORKER_TABLE_H_
#define BINFLEET_SERVER_COORDINATOR_CLUSTER_WORKER_TABLE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "core/clock.h"
#include "server/coordinator/cluster/worker_client.h"
#include "server/protocol/log_position.h"

namespace binfleet {

// A worker, for one membership. Its incarnation is 0 while the coordinator waits for the next.
struct WorkerHandle {
  WorkerId id() const { return membership.worker(); }
  bool has_gpu() const;
  std::string Describe() const;  // "worker 3 (HOST:PORT)"

  worker_pb::Membership membership;
  worker_pb::Profile profile;
  std::unique_ptr<WorkerClient> client;
};

using WorkerPtr = std::shared_ptr<const WorkerHandle>;

// The workers, their last heartbeats, and how much of their budgets is taken. Tiles are charged
// here before a commit, so a full worker refuses a task and never fails one. Thread-safe.
class WorkerTable {
 public:
  enum class DrainState : uint8_t {
    kServing,
    kDraining,  // It takes no new ranges or batches.
    kSealed,    // Nor may any task commit to it.
  };

  struct Entry {
    uint64_t budget() const { return worker->profile.memory_budget(); }
    uint64_t free() const { return budget() > used ? budget() - used : 0; }
    bool away() const;
    bool draining() const { return drain_state != DrainState::kServing; }

    WorkerPtr worker;
    uint64_t used = 0;
    // An estimate of the memory that open tasks may need on this worker. It balances placement, and
    // is not charged to the budget.
    uint64_t claimed = 0;
    MonotonicTime last_heartbeat;
    absl::Duration silence;  // From then until this entry was looked up.
    bool unreachable = false;
    DrainState drain_state = DrainState::kServing;
    std::string checkpoint_error;
  };

  // The memory of tiles that the change at `position` frees.
  struct PendingRefund {
    WorkerId worker;
    BookNumber book;
    LogPosition position;
    uint64_t bytes;
  };

  explicit WorkerTable(const Clock& clock = Clock::Real()) : clock_(clock) {}

  const Clock& clock() const { return clock_; }

  // A worker that is there already keeps its tiles. This counts as a heartbeat.
  void Add(WorkerPtr worker);
  void Remove(WorkerId worker);

  // Returns null for a membership that is not, or no longer, in the fleet.
  WorkerPtr RecordHeartbeat(const worker_pb::Membership& membership);
  // For when the coordinator itself was not listening, so that the silence was not the workers'.
  void ResetHeartbeats();

  // A worker that cannot be called is away, whether or not it sends heartbeats.
  void SetUnreachable(WorkerId worker, bool unreachable);
  void SetCheckpointError(WorkerId worker, std::string error);
  absl::Status BeginDrain(WorkerId worker);
  void SetDrainState(WorkerId worker, DrainState state);

  std::vector<Entry> List() const;  // By id.
  absl::StatusOr<Entry> Find(WorkerId worker) const;
  // UNAVAILABLE, with the worker's name, if it is away or gone.
  absl::StatusOr<WorkerPtr> FindPresent(WorkerId worker) const;
  // UNAVAILABLE if the worker, or any, is away or cannot make checkpoints, so that the log cannot
  // be truncated.
  absl::Status CheckHealthy(WorkerId worker) const;
  absl::Status CheckAllHealthy() const;

  // Takes memory on all of these workers, or on none. Fails for one that has gone, even at 0 bytes.
  absl::Status Charge(const std::map<WorkerId, uint64_t>& bytes);
  void Refund(WorkerId worker, uint64_t bytes);
  // A read may hold such a change back, and a worker that restarts loads its last checkpoint. So
  // the memory stays taken until RefundUpTo says that the worker is past the change for good.
  void RefundLater(WorkerId worker, BookNumber book, LogPosition position, uint64_t bytes);
  void RefundUpTo(WorkerId worker, BookNumber book, LogPosition position);
  std::vector<PendingRefund> PendingRefunds() const;
  // Hands a book's pending refunds over to the caller, with their memory still taken.
  std::vector<PendingRefund> TakePendingRefunds(BookNumber book);
  // For tiles that the log has recovered, which exist whatever the budget.
  void Restore(WorkerId worker, uint64_t bytes);

  void AddClaim(WorkerId worker, int64_t bytes);

 private:
  // Does nothing if the worker has gone.
  template <typename Change>
  void Update(WorkerId worker, const Change& change) ABSL_LOCKS_EXCLUDED(mutex_);
  Entry WithSilence(Entry entry) const;

  const Clock& clock_;
  mutable absl::Mutex mutex_;
  std::map<WorkerId, Entry> entries_ ABSL_GUARDED_BY(mutex_);
  std::vector<PendingRefund> pending_refunds_ ABSL_GUARDED_BY(mutex_);
};

// The refusal of a task that needs `bytes` more on this worker than it has free.
absl::Status DoesNotFit(const WorkerTable::Entry& entry, const std::string& bytes);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_CLUSTER_WORKER_TABLE_H_
