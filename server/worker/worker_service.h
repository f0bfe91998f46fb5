#ifndef BINFLEET_SERVER_WORKER_WORKER_SERVICE_H_
#define BINFLEET_SERVER_WORKER_WORKER_SERVICE_H_

#include "server/rpc/service.h"
#include "server/rpc/serving_options.h"
#include "server/runtime/executor.h"
#include "server/worker/worker_node.h"

namespace binfleet {

// The handlers of binfleet.worker.v1.Worker.
class WorkerService final : public Service {
 public:
  // Answers have no timeout: the coordinator takes them in turn from several workers.
  WorkerService(const ServingOptions& options, WorkerNode& node)
      : Service("binfleet.worker.v1.Worker",
                {.request = absl::Seconds(options.idle_timeout_seconds),
                 .next_request = absl::Seconds(options.idle_timeout_seconds),
                 .answer = absl::InfiniteDuration()}),
        node_(node) {
    Serve("Apply", {Right::kCoordinator}, &executor_, &WorkerService::Apply);
    Serve("Collect", {Right::kCoordinator}, &executor_, &WorkerService::Collect);
    Serve("Save", {Right::kCoordinator}, &executor_, &WorkerService::Save);
    Serve("Load", {Right::kCoordinator}, &executor_, &WorkerService::Load);
    Serve("Import", {Right::kCoordinator}, &executor_, &WorkerService::Import);
    Serve("NewCommunicator", {Right::kCoordinator}, &executor_, &WorkerService::NewCommunicator);
    Serve("JoinCommunicator", {Right::kCoordinator}, &executor_, &WorkerService::JoinCommunicator);
  }

 private:
  absl::StatusOr<worker_pb::ApplyResponse> Apply(const ServerCall& /*call*/,
                                                 const Receive<worker_pb::ApplyRequest>& receive) {
    return node_.Apply(receive);
  }

  absl::Status Collect(const ServerCall& call, const worker_pb::CollectRequest& request,
                       const Send<worker_pb::Piece>& send) {
    return node_.Collect(request, send, call.cancel_check());
  }

  absl::StatusOr<worker_pb::Checkpoint> Save(const ServerCall& call,
                                             const worker_pb::SaveRequest& request) {
    return node_.Save(request, call.cancel_check());
  }

  absl::StatusOr<worker_pb::Done> Load(const ServerCall& call,
                                       const worker_pb::LoadRequest& request) {
    return node_.Load(request, call.cancel_check());
  }

  absl::StatusOr<worker_pb::Checkpoint> Import(const ServerCall& call,
                                               const worker_pb::ImportRequest& request) {
    return node_.Import(request, call.cancel_check());
  }

  absl::StatusOr<worker_pb::CommunicatorId> NewCommunicator(const ServerCall& call,
                                                            const worker_pb::Membership& request) {
    return node_.NewCommunicator(request, call.cancel_check());
  }

  absl::StatusOr<worker_pb::Done> JoinCommunicator(const ServerCall& call,
                                                   const worker_pb::JoinRequest& request) {
    return node_.JoinCommunicator(request, call.cancel_check());
  }

  WorkerNode& node_;
  // Far more than the coordinator runs at once, so that no change waits behind reads.
  Executor executor_{256};
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_WORKER_WORKER_SERVICE_H_
