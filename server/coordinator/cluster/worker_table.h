#ifndef BINFLEET_SERVER_COORDINATOR_CLUSTER_WORKER_TABLE_H_
#define BINFLEET_SERVER_COORDINATOR_CLUSTER_WORKER_TABLE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "rpc/channel.h"
#include "server/protocol/log_position.h"

namespace binfleet {

// A worker, for one membership. Its incarnation is 0 while the coordinator waits for the next.
struct WorkerHandle {
  WorkerHandle(worker_pb::Membership membership, worker_pb::Profile profile,
               Credentials credentials);

  WorkerId id() const { return membership.worker(); }
  bool has_gpu() const;
  std::string Describe() const;  // "worker 3 (HOST:PORT)"

  const worker_pb::Membership membership;
  const worker_pb::Profile profile;
  const Channel channel;
};

using WorkerPtr = std::shared_ptr<const WorkerHandle>;

// The workers, when each was last heard, and how much of its budget is taken. Tiles are counted
// here before a commit, so a full worker refuses a task and never fails one. Thread-safe.
class WorkerTable {
 public:
  enum class DrainState : uint8_t {
    kServing,
    kDraining,  // It takes no new ranges or batches.
    kSealed,    // Nor may any task commit to it.
  };

  struct Entry {
    uint64_t budget() const { return member->profile.memory_budget(); }
    uint64_t free() const { return budget() > used ? budget() - used : 0; }
    bool away() const;
    bool draining() const { return drain_state != DrainState::kServing; }

    WorkerPtr member;
    uint64_t used = 0;
    uint64_t claimed = 0;  // The most that ranges and replicas of open tasks may come to.
    absl::Time heard;
    bool unreachable = false;
    DrainState drain_state = DrainState::kServing;
    std::string checkpoint_error;
  };

  // A worker that is there already keeps its tiles. It counts as heard just now.
  void Add(WorkerPtr member);
  void Remove(WorkerId worker);

  // Notes a heartbeat. Returns null for a membership that is not, or no longer, in the fleet.
  WorkerPtr RecordHeartbeat(const worker_pb::Membership& membership);

  // Starts every worker's silence anew, after the coordinator itself was not listening.
  void ResetHeartbeats();

  // One that cannot be called is away, heartbeats or not.
  void SetUnreachable(WorkerId worker, bool unreachable);
  void SetCheckpointError(WorkerId worker, std::string error);
  absl::Status BeginDrain(WorkerId worker);
  void SetDrainState(WorkerId worker, DrainState drain_state);

  std::vector<Entry> List() const;  // By id.
  absl::StatusOr<Entry> Find(WorkerId worker) const;
  // UNAVAILABLE, with the worker's name, if it is away or gone.
  absl::StatusOr<WorkerPtr> FindPresent(WorkerId worker) const;
  // UNAVAILABLE if some worker is away or cannot make checkpoints, and so holds the journal up.
  absl::Status CheckAllWell() const;

  // Takes memory on all of these workers, or on none. Fails for one that has gone, even at 0 bytes.
  absl::Status Charge(const std::map<WorkerId, uint64_t>& bytes);
  void Refund(WorkerId worker, uint64_t bytes);
  // For tiles that the catalog has. They are there, whatever the budget.
  void Restore(WorkerId worker, uint64_t bytes);

  // Claims bind nobody. They keep the histograms of one task from all choosing the same worker.
  void AddClaim(WorkerId worker, int64_t bytes);

 private:
  // Does nothing if the worker has gone.
  template <typename Change>
  void Update(WorkerId worker, const Change& change) ABSL_LOCKS_EXCLUDED(mutex_);

  mutable absl::Mutex mutex_;
  std::map<WorkerId, Entry> entries_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_CLUSTER_WORKER_TABLE_H_
