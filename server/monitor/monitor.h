#ifndef BINFLEET_SERVER_MONITOR_MONITOR_H_
#define BINFLEET_SERVER_MONITOR_MONITOR_H_

#include <atomic>
#include <memory>

#include "server/coordinator/daemon/coordinator_server.h"
#include "server/monitor/http_server.h"

namespace binfleet {

// Serves a coordinator's metrics and the fleet's page until it is destroyed, to those whom the
// coordinator's authenticator lets read.
class Monitor {
 public:
  static absl::StatusOr<std::unique_ptr<Monitor>> Start(Listener listener,
                                                        const CoordinatorServer& coordinator);
  ~Monitor() { stopping_ = true; }

 private:
  Monitor(const CoordinatorServer& coordinator, bool loopback_only)
      : coordinator_(coordinator),
        authenticator_(coordinator.authenticator()),
        loopback_only_(loopback_only) {}

  absl::StatusOr<HttpContent> Answer(const ServedRequest& request);
  absl::StatusOr<HttpContent> AnswerWithData(const ServedRequest& request, const Caller& caller);

  const CoordinatorServer& coordinator_;
  const Authenticator& authenticator_;
  const bool loopback_only_;
  std::atomic<bool> stopping_ = false;
  std::unique_ptr<HttpServer> server_;  // Last, since its threads use the rest.
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_MONITOR_MONITOR_H_
