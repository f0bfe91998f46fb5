#ifndef BINFLEET_SERVER_COORDINATOR_REGISTRY_H_
#define BINFLEET_SERVER_COORDINATOR_REGISTRY_H_

#include <map>
#include <string>

#include "absl/synchronization/mutex.h"
#include "server/coordinator/catalog.h"
#include "server/coordinator/feeder.h"
#include "server/random_id.h"

namespace binfleet {

// Lets workers into the fleet and out of it. Their cells live in memory alone, so a worker that
// goes damages the books that it held tiles of. Thread-safe.
class Registry {
 public:
  Registry(Roster& roster, Journal& journal, const Catalog& catalog, Credentials credentials)
      : roster_(roster),
        journal_(journal),
        catalog_(catalog),
        credentials_(std::move(credentials)) {}

  absl::StatusOr<wire::Membership> Register(const wire::RegisterRequest& request);
  absl::Status Heartbeat(const wire::Membership& membership);
  void Leave(const wire::Membership& membership);

  // Gives up the workers that have been silent, or deaf, for `timeout`. Call it every heartbeat.
  void Sweep(absl::Duration timeout);

 private:
  void Lose(const Member& member, const std::string& how) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Roster& roster_;
  Journal& journal_;
  const Catalog& catalog_;
  const Credentials credentials_;  // For calls to workers.
  const uint64_t fleet_ = RandomId();

  absl::Mutex mutex_;  // Taken before all others.
  WorkerId last_id_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<WorkerId, Feeder> feeders_ ABSL_GUARDED_BY(mutex_);
  absl::Time swept_ ABSL_GUARDED_BY(mutex_) = absl::Now();
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_REGISTRY_H_
