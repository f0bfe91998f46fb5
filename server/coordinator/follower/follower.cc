#include "server/coordinator/follower/follower.h"

#include <algorithm>
#include <utility>

#include "core/status.h"
#include "core/version.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/host.h"
#include "server/coordinator/follower/remote_committer.h"
#include "server/protocol/heartbeat.h"
#include "spdlog/spdlog.h"

namespace binfleet {
namespace {

// Some wait for claims, so there are more than cores.
constexpr size_t kMinFillThreads = 8;
constexpr size_t kMaxFillThreads = 48;

// Such a task goes into the log itself, so routing it here would only add round trips.
bool IsSmallTask(const ReceivedMessage& first) {
  v1::FillRequest request;
  return first.size() <= kMaxInlineBytes && first.Copy().Parse(request) && request.commit();
}

}  // namespace

Follower::Follower(Parts parts)
    : parts_(std::move(parts)),
      binner_(cpu::OpenBackend({.threads = 1})),
      spill_file_(options().spill_dir, options().spill_limit),
      open_tasks_(options().staging_limit),
      segments_(options().backlog_limit, Clock::Real()),
      lead_(parts_.lead, parts_.credentials, parts_.queues, parts_.why_no_lead),
      seen_(parts_.seen),
      fill_executor_(std::clamp<size_t>(CountCores() * 3 / 2, kMinFillThreads, kMaxFillThreads)) {
  if (parts_.lead.empty()) return;
  loop_ = StartThread({[this] {
    Step();
    return false;
  }});
}

void Follower::Fill(const CallPtr& call, const ReceivedMessage& first) {
  if (open_tasks_.closed())
    return call->Finish(absl::UnavailableError("the coordinator is stopping"));
  if (!first) return call->Finish(NoRequest());
  if (!is_admitted() || IsSmallTask(first)) {
    return lead_.Forward(call, "/binfleet.v1.Fleet/Fill", /*streams_requests=*/true, first);
  }
  absl::StatusOr<std::unique_ptr<StageStream>> stream = lead_.OpenStage(*call);
  if (!stream.ok()) return call->Finish(stream.status());
  const auto post = [this](Executor::Work work) { fill_executor_.Post(std::move(work)); };
  RunFill(
      resources_,
      std::make_unique<RemoteCommitter>(
          RemoteCommitter::Parts{Describe().address(), fleet_, store(), claims_, segments_, post},
          *std::move(stream)),
      call, first);
}

absl::Status Follower::CheckObject(const std::string& object, const CancelCheck& check) const {
  if (!is_admitted()) return absl::UnavailableError("this coordinator has yet to reach the lead");
  worker_pb::ObjectRange request;
  request.set_name(object);
  worker_pb::Done done;
  return lead_.Unary("CheckObject", request, done, check);
}

absl::Status Follower::refusal() const {
  const absl::MutexLock lock(&mutex_);
  const bool lasts = absl::IsUnauthenticated(trouble_) || absl::IsPermissionDenied(trouble_) ||
                     absl::IsFailedPrecondition(trouble_) || absl::IsUnimplemented(trouble_);
  return lasts ? trouble_ : absl::OkStatus();
}

lead_pb::LogMark Follower::seen() const {
  const absl::MutexLock lock(&mutex_);
  return seen_;
}

v1::FleetStatus::Coordinator Follower::Describe() const {
  v1::FleetStatus::Coordinator description;
  parts_.describe_process(description);
  description.set_staged_bytes(open_tasks_.bytes());
  description.set_routed_bytes(routed_bytes_.value());
  return description;
}

void Follower::Step() {
  segments_.Expire();
  if (is_admitted() && MonotonicNow() < next_heartbeat_) return;
  next_heartbeat_ = MonotonicNow() + kHeartbeatInterval;
  const absl::Status status = SendHeartbeat();
  unanswered_ = absl::IsDeadlineExceeded(status) ? unanswered_ + 1 : 0;
  const absl::MutexLock lock(&mutex_);
  if (std::exchange(trouble_, status).code() == status.code() || stopping_) return;
  if (status.ok()) {
    spdlog::info("following the lead at {}", parts_.lead);
  } else {
    spdlog::info("waiting for the lead: {}", std::string(status.message()));
  }
}

absl::Status Follower::SendHeartbeat() {
  lead_pb::HeartbeatRequest request;
  request.set_protocol(kWorkerProtocol);
  request.set_version(kVersion);
  *request.mutable_coordinator() = Describe();
  *request.mutable_seen() = seen();
  lead_pb::HeartbeatResponse answer;
  const CancelCheck running = [this] {
    return stopping_ ? absl::CancelledError() : absl::OkStatus();
  };
  BF_RETURN_IF_ERROR(lead_.Unary(
      "Heartbeat", request, answer,
      WaitAtMost(kAwayAfter, absl::DeadlineExceededError("it does not answer"), running)));
  {
    const absl::MutexLock lock(&mutex_);
    seen_ = answer.synced();
  }
  if (answer.synced().fleet() == fleet_) return absl::OkStatus();
  fleet_ = 0;
  std::string ignored;
  absl::Status found = store().Get(answer.store_marker(), ignored);
  if (found.ok()) fleet_ = answer.synced().fleet();
  if (!absl::IsNotFound(found)) return found;
  return absl::FailedPreconditionError(
      absl::StrCat("this coordinator's --store is not the lead's: there is no ",
                   store().Describe(answer.store_marker())));
}

}  // namespace binfleet
