#ifndef BINFLEET_SERVER_COORDINATOR_SERVICE_LEAD_SERVICE_H_
#define BINFLEET_SERVER_COORDINATOR_SERVICE_LEAD_SERVICE_H_

#include <functional>
#include <memory>

#include "server/coordinator/service/coordinator.h"
#include "server/coordinator/service/stage_session.h"
#include "server/rpc/authenticator.h"
#include "server/rpc/service.h"

namespace binfleet {

inline constexpr char kLeadService[] = "binfleet.lead.v1.Lead";

// Gives the data behind the page, as far as the caller may see it.
using PageSource = std::function<absl::StatusOr<lead_pb::PageData>(
    Coordinator&, const lead_pb::PageRequest&, const Caller&, const CancelCheck&)>;

// The handlers of binfleet.lead.v1.Lead. Its calls do not count towards the --stream-limit, since
// their followers have counted them.
class LeadService final : public Service {
 public:
  LeadService(Coordinator& coordinator, const Authenticator& authenticator, PageSource pages);

 private:
  absl::StatusOr<lead_pb::HeartbeatResponse> Heartbeat(const ServerCall& call,
                                                       const lead_pb::HeartbeatRequest& request);
  void Stage(const CallPtr& call, const lead_pb::StageRequest& first);
  void Converse(const CallPtr& call, const std::shared_ptr<StageSession>& session,
                const lead_pb::StageRequest& request);
  void ReadNext(const CallPtr& call, const std::shared_ptr<StageSession>& session);
  absl::StatusOr<worker_pb::Done> CheckObject(const ServerCall& call,
                                              const worker_pb::ObjectRange& request);
  absl::StatusOr<lead_pb::PageData> GetPageData(const ServerCall& call,
                                                const lead_pb::PageRequest& request);

  Coordinator& coordinator_;
  const Authenticator& authenticator_;
  const PageSource pages_;
  // Apart from the fill executor, where the steps would queue behind this coordinator's own rows.
  Executor stage_executor_{8};
  Executor waiting_executor_{8};  // For calls that may wait for the log or for workers.
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_SERVICE_LEAD_SERVICE_H_
