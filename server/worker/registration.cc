#include "server/worker/registration.h"

#include <utility>

#include "core/bytes.h"
#include "core/status.h"
#include "core/version.h"
#include "server/protocol/random_id.h"
#include "spdlog/spdlog.h"

namespace binfleet {

Registration::Registration(WorkerNode& node, worker_pb::Profile profile)
    : node_(node), coordinator_(node.parts().coordinator) {
  if (const Format1Directory* old = node.parts().old_directory) {
    profile.set_identity(old->identity().identity());
    *request_.mutable_served() = old->identity().served();
    request_.set_format1_position(old->position());
  }
  profile.set_process(RandomId());
  *request_.mutable_profile() = std::move(profile);
  request_.set_protocol(kWorkerProtocol);
  request_.set_version(kVersion);
  Fence();
}

absl::Status Registration::Renew() {
  absl::Status status = membership_ ? SendHeartbeat() : Register();
  // The first failure is not logged: it may be a coordinator that is stopping together with its
  // workers.
  failures_ = status.ok() ? 0 : failures_ + 1;
  if (failures_ != 1 && std::exchange(logged_, status.code()) != status.code() && !status.ok()) {
    spdlog::warn("waiting for the coordinator at {}: {}", coordinator_.address(),
                 status.ToString());
  }
  return status;
}

bool Registration::AskToLeave(bool at_once) {
  if (!membership_) return false;
  worker_pb::LeaveRequest request;
  *request.mutable_membership() = *membership_;
  request.set_at_once(at_once);
  const absl::StatusOr<worker_pb::Standing> standing = coordinator_.Leave(request);
  return standing.ok() && !standing->dismissed();
}

void Registration::Fence() {
  membership_.reset();
  request_.set_incarnation(RandomId());
  node_.EndMembership(request_);
}

absl::Status Registration::Register() {
  BF_ASSIGN_OR_RETURN(const worker_pb::Welcome welcome, coordinator_.Register(request_));
  dismissed_ = !welcome.has_membership();
  if (dismissed_) return absl::OkStatus();
  BF_RETURN_IF_ERROR(node_.BeginMembership(welcome));
  membership_ = *request_.mutable_served() = welcome.membership();
  const worker_pb::Profile& profile = request_.profile();
  spdlog::info("worker {} holds up to {} on {} ({})", membership_->worker(),
               FormatBytes(profile.memory_budget()), profile.device(), profile.model());
  return absl::OkStatus();
}

absl::Status Registration::SendHeartbeat() {
  const absl::StatusOr<worker_pb::Standing> standing = coordinator_.Heartbeat(*membership_);
  if (standing.ok() && standing->imported()) RemoveImportedFiles();
  if (!absl::IsFailedPrecondition(standing.status())) return standing.status();
  spdlog::info("the coordinator has restarted, or has let this worker go; registering again");
  Fence();
  return Register();
}

void Registration::RemoveImportedFiles() {
  if (request_.profile().identity() == 0) return;
  request_.mutable_profile()->clear_identity();
  request_.clear_format1_position();
  const Format1Directory& old = *node_.parts().old_directory;
  if (const absl::Status removed = old.RemoveFiles(); removed.ok()) {
    spdlog::info("the cells in {} are in the store now, and it is no longer needed", old.path());
  } else {
    spdlog::warn("{}", std::string(removed.message()));
  }
}

}  // namespace binfleet
