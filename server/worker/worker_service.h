#ifndef BINFLEET_SERVER_WORKER_WORKER_SERVICE_H_
#define BINFLEET_SERVER_WORKER_WORKER_SERVICE_H_

#include <memory>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "server/rpc/service.h"
#include "server/rpc/serving_options.h"
#include "server/worker/read_session.h"

namespace binfleet {

// Serves the present membership, and refuses calls that are meant for another.
class WorkerService final : public Service {
 public:
  // Answers have no timeout: the coordinator takes them in turn from several workers.
  WorkerService(const ServingOptions& options, Backend& backend, ShardSet& shards)
      : Service("binfleet.worker.v1.Worker",
                {.request = absl::Seconds(options.idle_timeout_seconds),
                 .next_request = absl::Seconds(options.idle_timeout_seconds),
                 .answer = absl::InfiniteDuration()}),
        backend_(backend),
        shards_(shards) {
    Serve("Apply", {Right::kCoordinator}, &executor_, &WorkerService::Apply);
    Serve("Collect", {Right::kCoordinator}, &executor_, &WorkerService::Collect);
    Serve("Checkpoint", {Right::kCoordinator}, &executor_, &WorkerService::Checkpoint);
    Serve("NewCommunicator", {Right::kCoordinator}, &executor_, &WorkerService::NewCommunicator);
    Serve("JoinCommunicator", {Right::kCoordinator}, &executor_, &WorkerService::JoinCommunicator);
  }

  // Until the next begins, the only call served is an empty Apply, with which the coordinator tests
  // that it can reach the new `incarnation`.
  void EndMembership(uint64_t incarnation) ABSL_LOCKS_EXCLUDED(mutex_) {
    std::shared_ptr<ReadSession> ended;  // Leaving NCCL takes a moment, and needs no lock.
    const absl::MutexLock lock(&mutex_);
    membership_.set_incarnation(incarnation);
    ended.swap(session_);
  }

  void BeginMembership(const worker_pb::Membership& membership) ABSL_LOCKS_EXCLUDED(mutex_) {
    const absl::MutexLock lock(&mutex_);
    membership_ = membership;
    session_ = std::make_shared<ReadSession>(backend_, shards_);
  }

 private:
  absl::StatusOr<worker_pb::ApplyResponse> Apply(const ServerCall& /*call*/,
                                                 const Receive<worker_pb::ApplyRequest>& receive) {
    worker_pb::ApplyResponse all;
    for (worker_pb::ApplyRequest request; receive(request);) {
      if (request.changes().empty() && IsCurrentIncarnation(request.membership())) return all;
      BF_RETURN_IF_ERROR(SessionOf(request.membership()).status());
      BF_ASSIGN_OR_RETURN(const worker_pb::ApplyResponse part, shards_.Apply(request));
      all.mutable_failures()->insert(part.failures().begin(), part.failures().end());
    }
    return absl::UnavailableError("the changes broke off");
  }

  absl::Status Collect(const ServerCall& call, const worker_pb::CollectRequest& request,
                       const Send<worker_pb::Piece>& send) {
    BF_ASSIGN_OR_RETURN(const std::shared_ptr<ReadSession> session,
                        SessionOf(request.membership()));
    return session->Collect(request, send, call.cancel_check());
  }

  absl::StatusOr<worker_pb::Place> Checkpoint(const ServerCall& call,
                                              const worker_pb::CheckpointRequest& request) {
    BF_RETURN_IF_ERROR(SessionOf(request.membership()).status());
    BF_ASSIGN_OR_RETURN(const LogPosition saved, shards_.Save(request.book(), call.cancel_check()));
    return saved.ToProto();
  }

  absl::StatusOr<worker_pb::CommunicatorId> NewCommunicator(const ServerCall& /*call*/,
                                                            const worker_pb::Membership& request) {
    BF_ASSIGN_OR_RETURN(const std::shared_ptr<ReadSession> session, SessionOf(request));
    return session->NewCommunicator();
  }

  absl::StatusOr<worker_pb::Done> JoinCommunicator(const ServerCall& call,
                                                   const worker_pb::JoinRequest& request) {
    BF_ASSIGN_OR_RETURN(const std::shared_ptr<ReadSession> session,
                        SessionOf(request.membership()));
    BF_RETURN_IF_ERROR(session->JoinCommunicator(request, call.cancel_check()));
    return worker_pb::Done();
  }

  bool IsCurrentIncarnation(const worker_pb::Membership& membership) ABSL_LOCKS_EXCLUDED(mutex_) {
    const absl::MutexLock lock(&mutex_);
    return membership.incarnation() == membership_.incarnation();
  }

  // Waits briefly, since the coordinator may call before its answer to Register has arrived.
  absl::StatusOr<std::shared_ptr<ReadSession>> SessionOf(const worker_pb::Membership& membership)
      ABSL_LOCKS_EXCLUDED(mutex_) {
    const auto decided = [&] {
      mutex_.AssertReaderHeld();
      return session_ != nullptr || membership.incarnation() != membership_.incarnation();
    };
    const absl::MutexLock lock(&mutex_);
    mutex_.AwaitWithTimeout(absl::Condition(&decided), kPollInterval);
    if (session_ != nullptr && IsSame(membership, membership_)) return session_;
    return NotThisWorker();
  }

  Backend& backend_;
  ShardSet& shards_;
  absl::Mutex mutex_;
  worker_pb::Membership membership_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<ReadSession> session_ ABSL_GUARDED_BY(mutex_);
  // Far more than the coordinator runs at once, so that no change waits behind reads.
  Executor executor_{256};
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_WORKER_WORKER_SERVICE_H_
