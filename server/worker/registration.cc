#include "server/worker/registration.h"

#include <utility>

#include "core/bytes.h"
#include "core/version.h"
#include "server/protocol/heartbeat.h"
#include "server/protocol/random_id.h"
#include "spdlog/spdlog.h"

namespace binfleet {

Registration::Registration(const std::string& coordinator, const Credentials& credentials,
                           worker_pb::Profile profile, stored_pb::Identity identity,
                           WorkerStorage& storage, ShardSet& shards, WorkerService& service)
    : registry_(coordinator, "binfleet.worker.v1.Registry", credentials),
      storage_(storage),
      shards_(shards),
      service_(service),
      identity_(std::move(identity)) {
  profile.set_identity(identity_.identity());
  profile.set_process(RandomId());
  profile.set_durable(storage.durable());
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
    spdlog::warn("waiting for the coordinator at {}: {}", registry_.address(), status.ToString());
  }
  return status;
}

void Registration::Leave() {
  worker_pb::Done done;
  if (membership_)
    CallRegistry("Leave", *membership_, done).IgnoreError();  // Missed heartbeats do as well.
}

void Registration::Fence() {
  membership_.reset();
  request_.set_incarnation(RandomId());
  *request_.mutable_served() = identity_.served();
  service_.EndMembership(request_.incarnation());
  shards_.Fence(request_.incarnation(), request_);
}

absl::Status Registration::Register() {
  worker_pb::Welcome welcome;
  BF_RETURN_IF_ERROR(CallRegistry("Register", request_, welcome));
  // Stale shards are dropped before the new membership is saved, so that after a crash none can be
  // mistaken for a shard of the fleet that was just joined.
  BF_RETURN_IF_ERROR(
      shards_.KeepOnly({welcome.books().data(), static_cast<size_t>(welcome.books_size())}));
  dismissed_ = !welcome.has_membership();
  if (dismissed_) return absl::OkStatus();
  *identity_.mutable_served() = welcome.membership();
  BF_RETURN_IF_ERROR(storage_.SaveIdentity(identity_));
  membership_ = welcome.membership();
  service_.BeginMembership(*membership_);
  const worker_pb::Profile& profile = request_.profile();
  spdlog::info("worker {} holds up to {} on {} ({})", membership_->worker(),
               FormatBytes(profile.memory_budget()), profile.device(), profile.model());
  return absl::OkStatus();
}

absl::Status Registration::SendHeartbeat() {
  worker_pb::Done done;
  absl::Status status = CallRegistry("Heartbeat", *membership_, done);
  if (!absl::IsFailedPrecondition(status)) return status;
  spdlog::info("the coordinator has restarted, or has let this worker go; registering again");
  Fence();
  return Register();
}

absl::Status Registration::CallRegistry(const char* method,
                                        const google::protobuf::MessageLite& request,
                                        google::protobuf::MessageLite& answer) const {
  return registry_.Unary(method, request, answer,
                         WaitAtMost(kAwayAfter, absl::UnavailableError("it does not answer")));
}

}  // namespace binfleet
