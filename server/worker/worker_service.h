#ifndef BINFLEET_SERVER_WORKER_WORKER_SERVICE_H_
#define BINFLEET_SERVER_WORKER_WORKER_SERVICE_H_

#include <memory>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "binfleet/worker/v1/worker.grpc.pb.h"
#include "server/serving.h"
#include "server/worker/stay.h"

namespace binfleet {

// Hands each call to the present stay, and refuses those that are meant for another.
class WorkerService final : public wire::Worker::Service {
 public:
  // The cells of the old stay are freed when its last call has ended.
  void SetStay(std::shared_ptr<Stay> stay) ABSL_LOCKS_EXCLUDED(mutex_) {
    const absl::MutexLock lock(&mutex_);
    stay_ = std::move(stay);
  }

  grpc::Status Apply(grpc::ServerContext* /*context*/, const wire::ApplyRequest* request,
                     wire::ApplyResponse* answer) override {
    const std::shared_ptr<Stay> stay = StayOf(request->membership());
    if (stay == nullptr) return Stale();
    *answer = stay->Apply(*request);
    return grpc::Status::OK;
  }

  grpc::Status Collect(grpc::ServerContext* context, const wire::CollectRequest* request,
                       grpc::ServerWriter<wire::Piece>* writer) override {
    const std::shared_ptr<Stay> stay = StayOf(request->membership());
    if (stay == nullptr) return Stale();
    const auto send = [writer](const wire::Piece& piece) {
      return writer->Write(piece) ? absl::OkStatus() : CallerLeft();
    };
    return ToGrpc(stay->Collect(*request, send, WhileCalled(context)));
  }

  grpc::Status NewCommunicator(grpc::ServerContext* /*context*/, const wire::Membership* request,
                               wire::CommunicatorId* answer) override {
    const std::shared_ptr<Stay> stay = StayOf(*request);
    return stay == nullptr ? Stale() : Answer(stay->NewCommunicator(), answer);
  }

  grpc::Status JoinCommunicator(grpc::ServerContext* context, const wire::JoinRequest* request,
                                wire::Done* /*answer*/) override {
    const std::shared_ptr<Stay> stay = StayOf(request->membership());
    if (stay == nullptr) return Stale();
    return ToGrpc(stay->JoinCommunicator(*request, WhileCalled(context)));
  }

 private:
  static grpc::Status Stale() {
    return {grpc::StatusCode::UNAVAILABLE, "the call is for a worker that is no longer here"};
  }

  // Only the coordinator that this stay registered with knows its incarnation.
  std::shared_ptr<Stay> StayOf(const wire::Membership& membership) ABSL_LOCKS_EXCLUDED(mutex_) {
    const absl::MutexLock lock(&mutex_);
    return stay_ != nullptr && stay_->incarnation() == membership.incarnation() ? stay_ : nullptr;
  }

  absl::Mutex mutex_;
  std::shared_ptr<Stay> stay_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_WORKER_WORKER_SERVICE_H_
