#ifndef BINFLEET_SERVER_COORDINATOR_ADMIN_MEMBERSHIP_MANAGER_H_
#define BINFLEET_SERVER_COORDINATOR_ADMIN_MEMBERSHIP_MANAGER_H_

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "server/coordinator/books/book_catalog.h"
#include "server/coordinator/cluster/local_process.h"
#include "server/coordinator/shards/change_sender.h"
#include "server/runtime/loop.h"

namespace binfleet {

// Lets workers into the fleet and out of it. A worker has no identity beyond its process: one that
// goes is removed, and its shards are rebuilt on the others or, in a fleet in memory, lost.
// Thread-safe.
class MembershipManager {
 public:
  struct Options {
    // A worker is removed when it has been away for this long. In a fleet in memory, one on this
    // host is kept for as long as its process lives.
    absl::Duration timeout;
    WorkerConnector connect;
    LoopStarter start_loop;
  };

  MembershipManager(Options options, ShardTable& shards, const BookCatalog& catalog);
  ~MembershipManager();

  absl::StatusOr<worker_pb::Welcome> Register(const worker_pb::RegisterRequest& request);
  // It never blocks.
  absl::StatusOr<worker_pb::Standing> Heartbeat(const worker_pb::Membership& membership);
  worker_pb::Standing Leave(const worker_pb::LeaveRequest& request);

  // Marks the workers that our calls cannot reach, and removes those that are lost. Call it every
  // kPollInterval.
  void Sweep();

  // Removes a worker that is away, and returns the names of the books that this has damaged.
  absl::StatusOr<std::vector<std::string>> Retire(WorkerId worker);
  // For a worker whose shards have moved. It exits when it next calls.
  absl::Status Dismiss(WorkerId worker);
  bool WasDrained(WorkerId worker) const;

  // The workers of format 1 that have left, or never came, while their cells are not in the store.
  std::map<WorkerId, worker_pb::Profile> ListAwaitedWorkers() const;

 private:
  class Session;

  WorkerPtr MakeHandle(WorkerId worker, const worker_pb::RegisterRequest& request) const;
  absl::Status CheckRequest(const worker_pb::RegisterRequest& request) const;
  absl::Status CheckHistory(const worker_pb::RegisterRequest& request) const;
  bool IsOfThisFleet(const worker_pb::RegisterRequest& request) const;
  std::optional<WorkerId> Format1IdOf(const worker_pb::RegisterRequest& request) const;
  WorkerId ChooseId(const worker_pb::RegisterRequest& request)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status RecordCapacity(bool shrink) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::optional<std::string> WhyLost(const WorkerTable::Entry& entry, const Session& session) const;
  std::vector<std::string> Remove(const WorkerPtr& worker, const std::string& how)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<std::vector<std::string>> RetireFormat1Worker(WorkerId worker);

  const Options options_;
  ShardTable& shards_;
  WorkerTable& workers_;
  Sequencer& sequencer_;
  const FleetRecord& recovered_;
  const BookCatalog& catalog_;

  mutable absl::Mutex mutex_;  // Taken before all others.
  WorkerId last_id_ ABSL_GUARDED_BY(mutex_);
  std::set<WorkerId> returned_
      ABSL_GUARDED_BY(mutex_);  // Ids of earlier runs that were given again.
  std::map<WorkerId, uint64_t> drained_ ABSL_GUARDED_BY(mutex_);  // With the process of each.
  MonotonicTime last_sweep_ ABSL_GUARDED_BY(mutex_);
  std::map<WorkerId, std::unique_ptr<Session>> sessions_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_ADMIN_MEMBERSHIP_MANAGER_H_
