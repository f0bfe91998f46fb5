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

// Lets workers into the fleet and out of it. With data directories a worker stays until it is
// drained or retired, however long it is away. Without, one that goes is given up at once.
// Thread-safe.
class Registry {
 public:
  // Puts the archive's workers into the workers.
  Registry(WorkerTable& workers, Journal& journal, const BookCatalog& catalog,
           Credentials credentials);

  absl::StatusOr<worker_pb::Welcome> Register(const worker_pb::RegisterRequest& request);
  absl::Status Heartbeat(const worker_pb::Membership& membership);
  void Leave(const worker_pb::Membership& membership);

  // Notes the workers that are deaf. Those that keep nothing are given up when their process
  // ends if they are on this host, and else once they have been deaf or silent for `timeout`. Call
  // it every heartbeat.
  void Sweep(absl::Duration timeout);

  // Gives up a worker that is away, and returns the names of the books that this has damaged.
  absl::StatusOr<std::vector<std::string>> Retire(WorkerId worker);

  // For a worker whose cells have been moved. It exits when it next calls.
  absl::Status Dismiss(WorkerId worker);
  bool WasDrained(WorkerId worker) const;

 private:
  // Lasts as long as a membership.
  struct Session {
    worker_pb::Welcome welcome;
    std::optional<LocalProcess> process;
    std::optional<ChangeSender> feeder;
    std::optional<Checkpointer> checkpointer;
  };

  WorkerPtr MakeMember(WorkerId worker, const worker_pb::Profile& profile,
                       uint64_t incarnation) const;
  absl::Status Ping(const WorkerHandle& member) const;
  absl::Status CheckReturn(const WorkerTable::Entry& known, const worker_pb::Profile& profile) const
      ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<worker_pb::Welcome> Begin(WorkerId worker,
                                           const worker_pb::RegisterRequest& request)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Ends the membership. The worker is away until it registers again.
  void Suspend(const WorkerHandle& member) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<std::vector<std::string>> Lose(const WorkerHandle& member, const std::string& how,
                                                bool drained = false)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  WorkerTable& workers_;
  Journal& journal_;
  DurableLog* const archive_;
  const BookCatalog& catalog_;
  const Credentials credentials_;  // For calls to workers.
  const uint64_t incarnation_;
  const uint64_t fleet_;

  mutable absl::Mutex mutex_;  // Taken before all others.
  WorkerId last_id_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<WorkerId, Session> sessions_ ABSL_GUARDED_BY(mutex_);
  std::map<WorkerId, uint64_t> drained_ ABSL_GUARDED_BY(mutex_);  // With the process of each.
  absl::Time swept_ ABSL_GUARDED_BY(mutex_) = absl::Now();
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_ADMIN_MEMBERSHIP_MANAGER_H_
