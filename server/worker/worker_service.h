#ifndef BINFLEET_SERVER_WORKER_WORKER_SERVICE_H_
#define BINFLEET_SERVER_WORKER_WORKER_SERVICE_H_

#include <memory>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "server/service.h"
#include "server/worker/stay.h"

namespace binfleet {

// Serves the present membership, and refuses calls that are meant for another.
class WorkerService final : public Service {
 public:
  // The coordinator takes answers at its client's pace, and ends the call if that one stalls.
  WorkerService(Gate& gate, Backend& backend, Shelf& shelf)
      : Service("binfleet.worker.v1.Worker", gate,
                {.request = absl::Seconds(gate.options().idle_timeout_seconds),
                 .next_request = absl::Seconds(gate.options().idle_timeout_seconds),
                 .answer = absl::InfiniteDuration()}),
        backend_(backend),
        shelf_(shelf) {
    Serve("Apply", {Right::kCoordinator}, &WorkerService::Apply);
    Serve("Collect", {Right::kCoordinator}, &WorkerService::Collect);
    Serve("Checkpoint", {Right::kCoordinator}, &WorkerService::Checkpoint);
    Serve("NewCommunicator", {Right::kCoordinator}, &WorkerService::NewCommunicator);
    Serve("JoinCommunicator", {Right::kCoordinator}, &WorkerService::JoinCommunicator);
  }

  // Ends the membership. Until the next begins, it only confirms that the incarnation is here.
  void Await(uint64_t incarnation) ABSL_LOCKS_EXCLUDED(mutex_) {
    std::shared_ptr<Stay> ended;  // Leaving NCCL takes a moment, and needs no lock.
    const absl::MutexLock lock(&mutex_);
    membership_.set_incarnation(incarnation);
    ended.swap(stay_);
  }

  void Begin(const wire::Membership& membership) ABSL_LOCKS_EXCLUDED(mutex_) {
    const absl::MutexLock lock(&mutex_);
    membership_ = membership;
    stay_ = std::make_shared<Stay>(backend_, shelf_);
  }

 private:
  absl::StatusOr<wire::ApplyResponse> Apply(const Rpc& /*rpc*/,
                                            const Receive<wire::ApplyRequest>& receive) {
    wire::ApplyResponse all;
    for (wire::ApplyRequest request; receive(request);) {
      if (request.changes().empty() && IsHere(request.membership())) return all;
      BF_RETURN_IF_ERROR(StayOf(request.membership()).status());
      BF_ASSIGN_OR_RETURN(const wire::ApplyResponse part, shelf_.Apply(request));
      all.mutable_failures()->insert(part.failures().begin(), part.failures().end());
    }
    return absl::UnavailableError("the changes broke off");
  }

  absl::Status Collect(const Rpc& rpc, const wire::CollectRequest& request,
                       const Send<wire::Piece>& send) {
    BF_ASSIGN_OR_RETURN(const std::shared_ptr<Stay> stay, StayOf(request.membership()));
    return stay->Collect(request, send, rpc.wait());
  }

  absl::StatusOr<wire::Place> Checkpoint(const Rpc& rpc, const wire::CheckpointRequest& request) {
    BF_RETURN_IF_ERROR(StayOf(request.membership()).status());
    BF_ASSIGN_OR_RETURN(const Place saved, shelf_.Save(request.book(), rpc.wait()));
    return saved.ToProto();
  }

  absl::StatusOr<wire::CommunicatorId> NewCommunicator(const Rpc& /*rpc*/,
                                                       const wire::Membership& request) {
    BF_ASSIGN_OR_RETURN(const std::shared_ptr<Stay> stay, StayOf(request));
    return stay->NewCommunicator();
  }

  absl::StatusOr<wire::Done> JoinCommunicator(const Rpc& rpc, const wire::JoinRequest& request) {
    BF_ASSIGN_OR_RETURN(const std::shared_ptr<Stay> stay, StayOf(request.membership()));
    BF_RETURN_IF_ERROR(stay->JoinCommunicator(request, rpc.wait()));
    return wire::Done();
  }

  bool IsHere(const wire::Membership& membership) ABSL_LOCKS_EXCLUDED(mutex_) {
    const absl::MutexLock lock(&mutex_);
    return membership.incarnation() == membership_.incarnation();
  }

  // The coordinator may call a moment before its welcome has arrived.
  absl::StatusOr<std::shared_ptr<Stay>> StayOf(const wire::Membership& membership)
      ABSL_LOCKS_EXCLUDED(mutex_) {
    const auto settled = [&] {
      mutex_.AssertReaderHeld();
      return stay_ != nullptr || membership.incarnation() != membership_.incarnation();
    };
    const absl::MutexLock lock(&mutex_);
    mutex_.AwaitWithTimeout(absl::Condition(&settled), kPollInterval);
    if (stay_ != nullptr && IsSame(membership, membership_)) return stay_;
    return NotThisWorker();
  }

  Backend& backend_;
  Shelf& shelf_;
  absl::Mutex mutex_;
  wire::Membership membership_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<Stay> stay_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_WORKER_WORKER_SERVICE_H_
