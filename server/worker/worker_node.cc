#include "server/worker/worker_node.h"

#include <string>

#include "core/status.h"

namespace binfleet {

void WorkerNode::EndMembership(worker_pb::RegisterRequest& request) {
  std::shared_ptr<Session> ended;  // Leaving NCCL takes a moment, and needs no lock.
  {
    const absl::MutexLock lock(&mutex_);
    membership_.set_incarnation(request.incarnation());
    ended.swap(session_);
  }
  shards_.Fence(request.incarnation(), request);
}

absl::Status WorkerNode::BeginMembership(const worker_pb::Welcome& welcome) {
  const bool direct = parts_.store != nullptr && !welcome.store_marker().empty();
  if (direct) {
    std::string marker;
    const absl::Status found = parts_.store->Get(welcome.store_marker(), marker);
    if (absl::IsNotFound(found)) {
      return absl::FailedPreconditionError(
          absl::StrCat("this worker's --store is not the coordinator's: there is no ",
                       parts_.store->Describe(welcome.store_marker()), "; leave the flag out"));
    }
    BF_RETURN_IF_ERROR(found);
  }
  shards_.Adopt({welcome.homes().data(), static_cast<size_t>(welcome.homes_size())});
  const absl::MutexLock lock(&mutex_);
  membership_ = welcome.membership();
  // NOLINTNEXTLINE(modernize-make-shared): it cannot initialise an aggregate in clang 14.
  session_.reset(
      new Session{{parts_.backend, shards_}, direct ? *parts_.store : parts_.coordinator});
  return absl::OkStatus();
}

absl::StatusOr<worker_pb::ApplyResponse> WorkerNode::Apply(
    const std::function<bool(worker_pb::ApplyRequest&)>& receive) {
  // Large changes come one to a message. Up to this many wait for each other, to be joined.
  constexpr int kMaxHeldChanges = 16;
  worker_pb::ApplyResponse all;
  worker_pb::ApplyRequest held;
  const auto apply_held = [&]() -> absl::Status {
    if (held.changes().empty()) return absl::OkStatus();
    BF_ASSIGN_OR_RETURN(const worker_pb::ApplyResponse part,
                        shards_.Apply(std::exchange(held, {})));
    all.mutable_failures()->insert(part.failures().begin(), part.failures().end());
    all.mutable_unfetched()->MergeFrom(part.unfetched());
    all.mutable_shards()->MergeFrom(part.shards());
    return absl::OkStatus();
  };
  for (worker_pb::ApplyRequest request; receive(request);) {
    if (request.changes().empty() && IsCurrentIncarnation(request.membership())) {
      BF_RETURN_IF_ERROR(apply_held());
      return all;
    }
    BF_ASSIGN_OR_RETURN(const auto session, SessionOf(request.membership()));
    const bool may_wait = request.changes_size() == 1 && request.changes(0).has_entries();
    if (!may_wait || !IsSame(held.membership(), request.membership())) {
      BF_RETURN_IF_ERROR(apply_held());
    }
    ExpandSlices(request, std::bind_front(&ShardSet::Needs, &shards_), parts_.slices,
                 session->store);
    *held.mutable_membership() = request.membership();
    for (worker_pb::Change& change : *request.mutable_changes()) held.add_changes()->Swap(&change);
    if (!may_wait || held.changes_size() == kMaxHeldChanges) BF_RETURN_IF_ERROR(apply_held());
  }
  return absl::UnavailableError("the changes broke off");
}

absl::Status WorkerNode::Collect(const worker_pb::CollectRequest& request,
                                 const ReadSession::PieceSink& sink, const CancelCheck& check) {
  BF_ASSIGN_OR_RETURN(const auto session, SessionOf(request.membership()));
  return session->reads.Collect(request, sink, check);
}

absl::StatusOr<worker_pb::Checkpoint> WorkerNode::Save(const worker_pb::SaveRequest& request,
                                                       const CancelCheck& check) {
  BF_ASSIGN_OR_RETURN(const auto session, SessionOf(request.membership()));
  return shards_.Save(request, session->store, check);
}

absl::StatusOr<worker_pb::Done> WorkerNode::Load(const worker_pb::LoadRequest& request,
                                                 const CancelCheck& check) {
  BF_ASSIGN_OR_RETURN(const auto session, SessionOf(request.membership()));
  BF_RETURN_IF_ERROR(shards_.Load(request, session->store, check));
  return worker_pb::Done();
}

absl::StatusOr<worker_pb::Checkpoint> WorkerNode::Import(const worker_pb::ImportRequest& request,
                                                         const CancelCheck& check) {
  BF_ASSIGN_OR_RETURN(const auto session, SessionOf(request.membership()));
  if (parts_.old_directory == nullptr) return absl::NotFoundError("it has no data directory");
  return parts_.old_directory->Import(request.book(), request.name(), session->store, check);
}

absl::StatusOr<worker_pb::CommunicatorId> WorkerNode::NewCommunicator(
    const worker_pb::Membership& request, const CancelCheck& /*check*/) {
  BF_ASSIGN_OR_RETURN(const auto session, SessionOf(request));
  return session->reads.NewCommunicator();
}

absl::StatusOr<worker_pb::Done> WorkerNode::JoinCommunicator(const worker_pb::JoinRequest& request,
                                                             const CancelCheck& check) {
  BF_ASSIGN_OR_RETURN(const auto session, SessionOf(request.membership()));
  BF_RETURN_IF_ERROR(session->reads.JoinCommunicator(request, check));
  return worker_pb::Done();
}

bool WorkerNode::IsCurrentIncarnation(const worker_pb::Membership& membership) {
  const absl::MutexLock lock(&mutex_);
  return membership.incarnation() == membership_.incarnation();
}

absl::StatusOr<std::shared_ptr<WorkerNode::Session>> WorkerNode::SessionOf(
    const worker_pb::Membership& membership) {
  const auto decided = [&] {
    mutex_.AssertReaderHeld();
    return session_ != nullptr || membership.incarnation() != membership_.incarnation();
  };
  const absl::MutexLock lock(&mutex_);
  mutex_.AwaitWithTimeout(absl::Condition(&decided), parts_.welcome_wait);
  if (session_ != nullptr && IsSame(membership, membership_)) return session_;
  return NotThisWorker();
}

}  // namespace binfleet
