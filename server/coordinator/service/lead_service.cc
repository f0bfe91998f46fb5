#include "server/coordinator/service/lead_service.h"

#include <utility>

#include "core/status.h"
#include "server/coordinator/service/fleet_service.h"
#include "server/coordinator/service/object_service.h"

namespace binfleet {
namespace {

// A task may go on for long with nothing to claim. The FollowerTable ends those of a lost follower.
CallLimits LimitsOf(const CoordinatorOptions& options) {
  CallLimits limits = CallLimitsOf(options, nullptr);
  limits.next_request = absl::InfiniteDuration();
  return limits;
}

}  // namespace

LeadService::LeadService(Coordinator& coordinator, const Authenticator& authenticator,
                         PageSource pages)
    : Service(kLeadService, LimitsOf(coordinator.options), ConfirmationOf(coordinator)),
      coordinator_(coordinator),
      authenticator_(authenticator),
      pages_(std::move(pages)) {
  Serve("Heartbeat", {Right::kCoordinator}, &waiting_executor_, &LeadService::Heartbeat);
  Serve("Stage", {Right::kCoordinator}, &stage_executor_, &LeadService::Stage,
        {.streams_requests = true});
  Serve("CheckObject", {Right::kCoordinator}, nullptr, &LeadService::CheckObject);
  Serve("GetPageData", {Right::kCoordinator}, &waiting_executor_, &LeadService::GetPageData);
}

absl::StatusOr<lead_pb::HeartbeatResponse> LeadService::Heartbeat(
    const ServerCall& /*call*/, const lead_pb::HeartbeatRequest& request) {
  return coordinator_.followers.Heartbeat(request);
}

void LeadService::Stage(const CallPtr& call, const lead_pb::StageRequest& first) {
  coordinator_.followers.AddTask(first.open().address(), [open =
                                                              std::weak_ptr(call)](bool abandon) {
    const CallPtr call = open.lock();
    if (call != nullptr && abandon) {
      call->Abort(absl::UnavailableError("it has not heard from this coordinator for too long"));
    }
    return call != nullptr;
  });
  Converse(call,
           std::make_shared<StageSession>(coordinator_, call->cancel_check(), call->has_deadline()),
           first);
}

void LeadService::Converse(const CallPtr& call, const std::shared_ptr<StageSession>& session,
                           const lead_pb::StageRequest& request) {
  session->Handle(
      request, [this, call, session](const absl::StatusOr<lead_pb::StageResponse>& answer) {
        if (!answer.ok() || session->ended()) return call->Reply(answer);
        // After a failed write, the read fails too.
        call->Write(Pack(*answer), [this, call, session](const absl::Status& /*written*/) {
          ReadNext(call, session);
        });
      });
}

void LeadService::ReadNext(const CallPtr& call, const std::shared_ptr<StageSession>& session) {
  call->Read([this, call, session](const ReceivedMessage& message) {
    stage_executor_.Post([this, call, session, message] {
      if (lead_pb::StageRequest next; message.Parse(next)) return Converse(call, session, next);
      session->Abandon();
      call->Finish(CallerLeft());
    });
  });
}

absl::StatusOr<worker_pb::Done> LeadService::CheckObject(const ServerCall& /*call*/,
                                                         const worker_pb::ObjectRange& request) {
  BF_RETURN_IF_ERROR(CheckNamed(coordinator_.log->objects(), request.name()));
  return worker_pb::Done();
}

absl::StatusOr<lead_pb::PageData> LeadService::GetPageData(const ServerCall& call,
                                                           const lead_pb::PageRequest& request) {
  BF_ASSIGN_OR_RETURN(const Caller caller, authenticator_.Identify(request.authorization()));
  return pages_(coordinator_, request, caller, call.cancel_check());
}

}  // namespace binfleet
