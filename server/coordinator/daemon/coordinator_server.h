#ifndef BINFLEET_SERVER_COORDINATOR_DAEMON_COORDINATOR_SERVER_H_
#define BINFLEET_SERVER_COORDINATOR_DAEMON_COORDINATOR_SERVER_H_

#include <atomic>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "server/coordinator/log/election.h"
#include "server/coordinator/service/lead_service.h"
#include "server/rpc/server.h"
#include "server/store/store_errors.h"

namespace binfleet {

// A coordinator that serves until it is destroyed. With a data directory, or in memory, it is the
// lead for good, and with --join a follower. With a database it changes between the two.
class CoordinatorServer {
 public:
  // The pointers are null where it has no such thing, and otherwise outlive it.
  struct Resources {
    Directory* directory = nullptr;
    DatabaseConnector database = nullptr;
    ObjectStore* store = nullptr;
    const StoreErrors* store_errors = nullptr;
    PageSource pages;
  };

  static absl::StatusOr<std::unique_ptr<CoordinatorServer>> Start(const CoordinatorOptions& options,
                                                                  Resources resources);
  ~CoordinatorServer();

  const std::string& address() const { return server_->address(); }  // Where it listens.
  const Authenticator& authenticator() const { return *authenticator_; }
  // It has led, or has reached the lead.
  bool is_ready() const { return is_ready_; }

  // Call it every kPollInterval. It may take long, to load the books. After an error the
  // coordinator cannot go on.
  absl::Status Tick();
  // Takes no more tasks, and gives those that are open a moment to finish.
  void WindDown();

  // These two are thread-safe. The first is empty on the lead.
  std::optional<v1::FleetStatus::Coordinator> DescribeFollower() const;
  // From the lead, for a caller whom the authenticator has identified by the request.
  absl::StatusOr<lead_pb::PageData> GetPageData(const lead_pb::PageRequest& request,
                                                const Caller& caller,
                                                const CancelCheck& check) const;

 private:
  struct Role;

  CoordinatorServer(CoordinatorOptions options, Resources resources);

  absl::Status Open();
  absl::StatusOr<std::shared_ptr<Role>> NewLead(std::optional<uint64_t> epoch);
  std::shared_ptr<Role> NewFollower(const Election::Term& term);
  // The old role's calls end with UNAVAILABLE, and `why`.
  void SetRole(std::shared_ptr<Role> role, const std::string& why = "the fleet's lead has changed");
  std::shared_ptr<Role> role() const ABSL_LOCKS_EXCLUDED(mutex_);

  absl::Status FollowElection();
  absl::Status TakeLead(uint64_t epoch);
  absl::Status NoteSeen(const lead_pb::LogMark& seen);
  absl::Status WhyNoLead() const ABSL_LOCKS_EXCLUDED(mutex_);
  void DescribeProcess(v1::FleetStatus::Coordinator& description) const ABSL_LOCKS_EXCLUDED(mutex_);

  const CoordinatorOptions options_;
  const Resources resources_;
  std::unique_ptr<Authenticator> authenticator_;
  std::unique_ptr<Server> server_;
  std::optional<Election> election_;
  std::unique_ptr<Loop> election_loop_;
  lead_pb::LogMark seen_;
  bool is_ready_ = false;

  mutable absl::Mutex mutex_;
  std::string advertised_ ABSL_GUARDED_BY(mutex_);
  absl::Status takeover_failure_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<Role> role_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::future<void>> retiring_;  // Earlier roles, until their calls have ended.
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_DAEMON_COORDINATOR_SERVER_H_
