#ifndef BINFLEET_SERVER_COORDINATOR_ADMIN_MEMBERSHIP_MANAGER_H_
#define BINFLEET_SERVER_COORDINATOR_ADMIN_MEMBERSHIP_MANAGER_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "server/coordinator/admin/rejoin_check.h"
#include "server/coordinator/cluster/local_process.h"
#include "server/coordinator/delivery/change_sender.h"
#include "server/coordinator/delivery/checkpointer.h"

namespace binfleet {

// Lets workers into the fleet and out of it. With a durable log a worker stays until it is drained
// or retired, however long it is away. Otherwise one that goes is removed, and its cells are lost.
// Thread-safe.
class MembershipManager {
 public:
  struct Options {
    // Without a durable log, a worker on another host is removed when it has been away this long.
    absl::Duration worker_timeout;
    // With one, a worker that is away loses its queues at this size, and replays the log instead.
    uint64_t max_away_bytes;
    WorkerConnector connect;
  };

  // Puts the log's workers into the table.
  MembershipManager(Options options, WorkerTable& workers, Sequencer& sequencer,
                    const BookCatalog& catalog);

  absl::StatusOr<worker_pb::Welcome> Register(const worker_pb::RegisterRequest& request);
  absl::Status Heartbeat(const worker_pb::Membership& membership);  // It never blocks.
  void Leave(const worker_pb::Membership& membership);

  // Marks the workers that our calls cannot reach, and applies the options' two limits. Call it
  // every heartbeat.
  void Sweep();

  // Removes a worker that is away, and returns the names of the books that this has damaged.
  absl::StatusOr<std::vector<std::string>> Retire(WorkerId worker);

  // For a worker whose cells have been moved. It exits when it next calls.
  absl::Status Dismiss(WorkerId worker);
  bool WasDrained(WorkerId worker) const;

 private:
  // Lasts as long as a membership.
  struct Session {
    worker_pb::Welcome welcome;
    std::optional<LocalProcess> process;
    std::optional<ChangeSender> sender;
    std::optional<Checkpointer> checkpointer;
  };

  WorkerPtr MakeHandle(WorkerId worker, const worker_pb::Profile& profile,
                       uint64_t incarnation) const;
  absl::Status CheckRequest(const worker_pb::RegisterRequest& request) const;
  absl::Status CheckReturn(const WorkerTable::Entry& known, const worker_pb::Profile& profile) const
      ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<RejoinPlan> RecordJoin(WorkerId worker, const worker_pb::RegisterRequest& request);
  absl::StatusOr<worker_pb::Welcome> BeginSession(WorkerId worker,
                                                  const worker_pb::RegisterRequest& request)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Why a worker that keeps nothing has to be given up, if it has.
  std::optional<std::string> WhyLost(const WorkerTable::Entry& entry, const Session& session) const;
  // Ends the membership. The worker is away until it registers again.
  void Suspend(const WorkerHandle& worker) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<std::vector<std::string>> Remove(const WorkerHandle& worker,
                                                  const std::string& how, bool drained = false)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Options options_;
  WorkerTable& workers_;
  Sequencer& sequencer_;
  CommitLog& log_;
  const BookCatalog& catalog_;

  mutable absl::Mutex mutex_;  // Taken before all others.
  WorkerId last_id_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<WorkerId, Session> sessions_ ABSL_GUARDED_BY(mutex_);
  std::map<WorkerId, uint64_t> drained_ ABSL_GUARDED_BY(mutex_);  // With the process of each.
  MonotonicTime last_sweep_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_ADMIN_MEMBERSHIP_MANAGER_H_
