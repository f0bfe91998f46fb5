#ifndef BINFLEET_SERVER_WORKER_WORKER_SERVICE_H_
#define BINFLEET_SERVER_WORKER_WORKER_SERVICE_H_

#include <memory>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "server/rpc/service.h"
#include "server/worker/read_session.h"

namespace binfleet {

// Serves the present membership, and refuses calls that are meant for another.
class WorkerService final : public Service {
 public:
  // The coordinator takes answers at its client's pace, and ends the call if that one stalls.
  WorkerService(Authenticator& authenticator, Backend& backend, ShardSet& shards)
      : Service("binfleet.worker.v1.Worker", authenticator,
                {.request = absl::Seconds(authenticator.options().idle_timeout_seconds),
                 .next_request = absl::Seconds(authenticator.options().idle_timeout_seconds),
                 .answer = absl::InfiniteDuration()}),
        backend_(backend),
        shards_(shards) {
    Serve("Apply", {Right::kCoordinator}, &WorkerService::Apply);
    Serve("Collect", {Right::kCoordinator}, &WorkerService::Collect);
    Serve("Checkpoint", {Right::kCoordinator}, &WorkerService::Checkpoint);
    Serve("NewCommunicator", {Right::kCoordinator}, &WorkerService::NewCommunicator);
    Serve("JoinCommunicator", {Right::kCoordinator}, &WorkerService::JoinCommunicator);
  }

  // Ends the membership. Until the next begins, it only confirms that the incarnation is here.
  void Await(uint64_t incarnation) ABSL_LOCKS_EXCLUDED(mutex_) {
    std::shared_ptr<ReadSession> ended;  // Leaving NCCL takes a moment, and needs no lock.
    const absl::MutexLock lock(&mutex_);
    membership_.set_incarnation(incarnation);
    ended.swap(session_);
  }

  void Begin(const worker_pb::Membership& membership) ABSL_LOCKS_EXCLUDED(mutex_) {
    const absl::MutexLock lock(&mutex_);
    membership_ = membership;
    session_ = std::make_shared<ReadSession>(backend_, shards_);
  }

 private:
  absl::StatusOr<worker_pb::ApplyResponse> Apply(const Rpc& /*rpc*/,
                                                 const Receive<worker_pb::ApplyRequest>& receive) {
    worker_pb::ApplyResponse all;
    for (worker_pb::ApplyRequest request; receive(request);) {
      if (request.changes().empty() && IsHere(request.membership())) return all;
      BF_RETURN_IF_ERROR(SessionOf(request.membership()).status());
      BF_ASSIGN_OR_RETURN(const worker_pb::ApplyResponse part, shards_.Apply(request));
      all.mutable_failures()->insert(part.failures().begin(), part.failures().end());
    }
    return absl::UnavailableError("the changes broke off");
  }

  absl::Status Collect(const Rpc& rpc, const worker_pb::CollectRequest& request,
                       const Send<worker_pb::Piece>& send) {
    BF_ASSIGN_OR_RETURN(const std::shared_ptr<ReadSession> session,
                        SessionOf(request.membership()));
    return session->Collect(request, send, rpc.wait());
  }

  absl::StatusOr<worker_pb::Place> Checkpoint(const Rpc& rpc,
                                              const worker_pb::CheckpointRequest& request) {
    BF_RETURN_IF_ERROR(SessionOf(request.membership()).status());
    BF_ASSIGN_OR_RETURN(const LogPosition saved, shards_.Save(request.book(), rpc.wait()));
    return saved.ToProto();
  }

  absl::StatusOr<worker_pb::CommunicatorId> NewCommunicator(const Rpc& /*rpc*/,
                                                            const worker_pb::Membership& request) {
    BF_ASSIGN_OR_RETURN(const std::shared_ptr<ReadSession> session, SessionOf(request));
    return session->NewCommunicator();
  }

  absl::StatusOr<worker_pb::Done> JoinCommunicator(const Rpc& rpc,
                                                   const worker_pb::JoinRequest& request) {
    BF_ASSIGN_OR_RETURN(const std::shared_ptr<ReadSession> session,
                        SessionOf(request.membership()));
    BF_RETURN_IF_ERROR(session->JoinCommunicator(request, rpc.wait()));
    return worker_pb::Done();
  }

  bool IsHere(const worker_pb::Membership& membership) ABSL_LOCKS_EXCLUDED(mutex_) {
    const absl::MutexLock lock(&mutex_);
    return membership.incarnation() == membership_.incarnation();
  }

  // The coordinator may call a moment before its welcome has arrived.
  absl::StatusOr<std::shared_ptr<ReadSession>> SessionOf(const worker_pb::Membership& membership)
      ABSL_LOCKS_EXCLUDED(mutex_) {
    const auto settled = [&] {
      mutex_.AssertReaderHeld();
      return session_ != nullptr || membership.incarnation() != membership_.incarnation();
    };
    const absl::MutexLock lock(&mutex_);
    mutex_.AwaitWithTimeout(absl::Condition(&settled), kPollInterval);
    if (session_ != nullptr && IsSame(membership, membership_)) return session_;
    return NotThisWorker();
  }

  Backend& backend_;
  ShardSet& shards_;
  absl::Mutex mutex_;
  worker_pb::Membership membership_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<ReadSession> session_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_WORKER_WORKER_SERVICE_H_
