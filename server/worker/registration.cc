#include "server/worker/registration.h"

#include <utility>

#include "core/bytes.h"
#include "core/version.h"
#include "server/protocol/heartbeat.h"
#include "server/protocol/random_id.h"
#include "spdlog/spdlog.h"

namespace binfleet {
namespace {

constexpr char kIdentityName[] = "identity";

// A spare file holds the room that this needs, so that a worker whose disk is full can still join,
// be read and be drained.
absl::Status SaveIdentity(Directory& directory, const stored_pb::Identity& identity) {
  constexpr char kSpareName[] = "spare";
  constexpr uint64_t kSpareBytes = 64 << 10;
  BF_RETURN_IF_ERROR(directory.Remove(kSpareName));
  BF_RETURN_IF_ERROR(ReplaceFile(directory, kIdentityName, kIdentityName, identity));
  const auto spare = directory.Open(kSpareName, Directory::Mode::kCreate);
  if (spare.ok()) (*spare)->Allocate(0, kSpareBytes).IgnoreError();
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<stored_pb::Identity> OpenIdentity(Directory* directory) {
  stored_pb::Identity identity;
  identity.set_identity(RandomId());
  if (directory == nullptr) return identity;
  const absl::Status status = ReadFile(*directory, kIdentityName, kIdentityName, identity);
  if (status.ok()) return identity;
  if (!absl::IsNotFound(status)) return status;
  BF_ASSIGN_OR_RETURN(const std::set<BookNumber> books, Checkpoint::List(*directory));
  if (!books.empty()) return absl::DataLossError(directory->PathOf(kIdentityName) + " is missing");
  BF_RETURN_IF_ERROR(SaveIdentity(*directory, identity));
  return identity;
}

Registration::Registration(const std::string& coordinator, const Credentials& credentials,
                           worker_pb::Profile profile, stored_pb::Identity identity,
                           Directory* directory, ShardSet& shards, WorkerService& service)
    : registry_(coordinator, "binfleet.worker.v1.Registry", credentials),
      directory_(directory),
      shards_(shards),
      service_(service),
      identity_(std::move(identity)) {
  profile.set_identity(identity_.identity());
  profile.set_process(RandomId());
  profile.set_durable(directory != nullptr);
  *request_.mutable_profile() = std::move(profile);
  request_.set_protocol(kWorkerProtocol);
  request_.set_version(kVersion);
  Fence();
}

absl::Status Registration::Renew() {
  absl::Status status = membership_ ? Beat() : Register();
  // The first miss may be a coordinator that is stopping together with its workers.
  misses_ = status.ok() ? 0 : misses_ + 1;
  if (misses_ != 1 && std::exchange(logged_, status.code()) != status.code() && !status.ok()) {
    spdlog::warn("waiting for the coordinator at {}: {}", registry_.address(), status.ToString());
  }
  return status;
}

void Registration::Leave() {
  worker_pb::Done done;
  if (membership_) Ask("Leave", *membership_, done).IgnoreError();  // Silence says it too.
}

void Registration::Fence() {
  membership_.reset();
  request_.set_incarnation(RandomId());
  *request_.mutable_served() = identity_.served();
  service_.Await(request_.incarnation());
  shards_.Fence(request_.incarnation(), request_);
}

absl::Status Registration::Register() {
  worker_pb::Welcome welcome;
  BF_RETURN_IF_ERROR(Ask("Register", request_, welcome));
  // In this order, no shard is ever taken for one of the fleet that it has just joined.
  BF_RETURN_IF_ERROR(
      shards_.Keep({welcome.books().data(), static_cast<size_t>(welcome.books_size())}));
  dismissed_ = !welcome.has_membership();
  if (dismissed_) return absl::OkStatus();
  *identity_.mutable_served() = welcome.membership();
  if (directory_ != nullptr) BF_RETURN_IF_ERROR(SaveIdentity(*directory_, identity_));
  membership_ = welcome.membership();
  service_.Begin(*membership_);
  const worker_pb::Profile& profile = request_.profile();
  spdlog::info("worker {} holds up to {} on {} ({})", membership_->worker(),
               FormatBytes(profile.memory_budget()), profile.device(), profile.model());
  return absl::OkStatus();
}

absl::Status Registration::Beat() {
  worker_pb::Done done;
  absl::Status status = Ask("Heartbeat", *membership_, done);
  if (!absl::IsFailedPrecondition(status)) return status;
  spdlog::info("the coordinator has restarted, or has let this worker go; registering again");
  Fence();
  return Register();
}

absl::Status Registration::Ask(const char* method, const google::protobuf::MessageLite& request,
                               google::protobuf::MessageLite& answer) const {
  return registry_.Unary(method, request, answer,
                         WaitAtMost(kAwayAfter, absl::UnavailableError("it does not answer")));
}

}  // namespace binfleet
