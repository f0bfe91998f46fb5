#ifndef BINFLEET_SERVER_COORDINATOR_REGISTRY_H_
#define BINFLEET_SERVER_COORDINATOR_REGISTRY_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "server/coordinator/admission.h"
#include "server/coordinator/checkpointer.h"
#include "server/coordinator/feeder.h"
#include "server/coordinator/local_process.h"

namespace binfleet {

// Lets workers into the fleet and out of it. With data directories a worker stays until it is
// drained or retired, however long it is away. Without, one that goes is given up at once.
// Thread-safe.
class Registry {
 public:
  // Puts the archive's workers into the roster.
  Registry(Roster& roster, Journal& journal, const Catalog& catalog, Credentials credentials);

  absl::StatusOr<wire::Welcome> Register(const wire::RegisterRequest& request);
  absl::Status Heartbeat(const wire::Membership& membership);
  void Leave(const wire::Membership& membership);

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
    wire::Welcome welcome;
    std::optional<LocalProcess> process;
    std::optional<Feeder> feeder;
    std::optional<Checkpointer> checkpointer;
  };

  MemberPtr MakeMember(WorkerId worker, const wire::Profile& profile, uint64_t incarnation) const;
  absl::Status Ping(const Member& member) const;
  absl::Status CheckReturn(const Roster::Entry& known, const wire::Profile& profile) const
      ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<wire::Welcome> Begin(WorkerId worker, const wire::RegisterRequest& request)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Ends the membership. The worker is away until it registers again.
  void Suspend(const Member& member) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<std::vector<std::string>> Lose(const Member& member, const std::string& how,
                                                bool drained = false)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Roster& roster_;
  Journal& journal_;
  Archive* const archive_;
  const Catalog& catalog_;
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

#endif  // BINFLEET_SERVER_COORDINATOR_REGISTRY_H_
