#ifndef BINFLEET_SERVER_WORKER_WORKER_SERVICE_H_
#define BINFLEET_SERVER_WORKER_WORKER_SERVICE_H_

#include <memory>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "server/service.h"
#include "server/worker/stay.h"

namespace binfleet {

// Hands each call to the present stay, and refuses those that are meant for another.
class WorkerService final : public Service {
 public:
  // The coordinator takes answers at its client's pace, and ends the call if that one stalls.
  explicit WorkerService(Gate& gate)
      : Service("binfleet.worker.v1.Worker", gate,
                {.request = absl::Seconds(gate.options().idle_timeout_seconds),
                 .answer = absl::InfiniteDuration()}) {
    Serve("Apply", {Right::kCoordinator}, &WorkerService::Apply);
    Serve("Collect", {Right::kCoordinator}, &WorkerService::Collect);
    Serve("NewCommunicator", {Right::kCoordinator}, &WorkerService::NewCommunicator);
    Serve("JoinCommunicator", {Right::kCoordinator}, &WorkerService::JoinCommunicator);
  }

  // The cells of the old stay are freed when its last call has ended.
  void SetStay(std::shared_ptr<Stay> stay) ABSL_LOCKS_EXCLUDED(mutex_) {
    const absl::MutexLock lock(&mutex_);
    stay_ = std::move(stay);
  }

 private:
  absl::StatusOr<wire::ApplyResponse> Apply(const Rpc& /*rpc*/, const wire::ApplyRequest& request) {
    BF_ASSIGN_OR_RETURN(const std::shared_ptr<Stay> stay, StayOf(request.membership()));
    return stay->Apply(request);
  }

  absl::Status Collect(const Rpc& rpc, const wire::CollectRequest& request,
                       const Send<wire::Piece>& send) {
    BF_ASSIGN_OR_RETURN(const std::shared_ptr<Stay> stay, StayOf(request.membership()));
    return stay->Collect(request, send, rpc.wait());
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

  // Only the coordinator that this stay registered with knows its incarnation.
  absl::StatusOr<std::shared_ptr<Stay>> StayOf(const wire::Membership& membership)
      ABSL_LOCKS_EXCLUDED(mutex_) {
    const absl::MutexLock lock(&mutex_);
    if (stay_ != nullptr && stay_->incarnation() == membership.incarnation()) return stay_;
    return absl::UnavailableError("the call is for a worker that is no longer here");
  }

  absl::Mutex mutex_;
  std::shared_ptr<Stay> stay_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_WORKER_WORKER_SERVICE_H_
