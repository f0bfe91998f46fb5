#ifndef BINFLEET_SERVER_COORDINATOR_ADMIN_FOLLOWER_TABLE_H_
#define BINFLEET_SERVER_COORDINATOR_ADMIN_FOLLOWER_TABLE_H_

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "server/coordinator/log/commit_log.h"

namespace binfleet {

// The other coordinators, as the lead knows them from their heartbeats. Thread-safe.
class FollowerTable {
 public:
  // A follower's open tasks are abandoned once it has been silent for `timeout`, since they may
  // keep room in the backlog.
  FollowerTable(CommitLog& log, const Clock& clock, absl::Duration timeout)
      : log_(log), clock_(clock), timeout_(timeout) {}

  absl::StatusOr<lead_pb::HeartbeatResponse> Heartbeat(const lead_pb::HeartbeatRequest& request);

  // `abandon` returns whether the task is still open. It abandons the task if its argument says so.
  void AddTask(const std::string& follower, std::function<bool(bool)> abandon);
  // A copy of the store has the fleet's marker too, so the first segment that each follower writes
  // is looked for in the lead's store. It may wait for that.
  absl::Status CheckSegment(const std::string& follower, const std::string& segment);
  // Call it every kPollInterval.
  void Sweep();

  // Adds those that are not away.
  void Describe(v1::FleetStatus& status) const;

 private:
  struct Follower {
    v1::FleetStatus::Coordinator description;
    MonotonicTime heard_at;
    bool shares_store = false;
    std::vector<std::function<bool(bool)>> tasks;
  };

  CommitLog& log_;
  const Clock& clock_;
  const absl::Duration timeout_;
  mutable absl::Mutex mutex_;
  std::map<std::string, Follower> followers_ ABSL_GUARDED_BY(mutex_);  // By address.
};

// How far the log is durable.
lead_pb::LogMark SyncedMarkOf(const CommitLog& log);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_ADMIN_FOLLOWER_TABLE_H_
