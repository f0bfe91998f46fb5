#ifndef BINFLEET_SERVER_WORKER_WORKER_NODE_H_
#define BINFLEET_SERVER_WORKER_WORKER_NODE_H_

#include <functional>
#include <memory>
#include <optional>

#include "absl/synchronization/mutex.h"
#include "server/worker/coordinator_client.h"
#include "server/worker/format1_directory.h"
#include "server/worker/read_session.h"
#include "server/worker/shard_set.h"
#include "server/worker/slices.h"

namespace binfleet {

// A worker, apart from its sockets and threads. It serves one membership at a time, and refuses
// calls that are meant for another.
class WorkerNode {
 public:
  // All must outlive the node.
  struct Parts {
    Backend& backend;
    CoordinatorClient& coordinator;
    SliceFetcher& slices;
    ObjectAccess* store = nullptr;  // Null reaches the store through the coordinator.
    const Format1Directory* old_directory = nullptr;
    // The coordinator may call before its answer to Register has arrived.
    absl::Duration welcome_wait = kPollInterval;
  };

  explicit WorkerNode(const Parts& parts) : parts_(parts), shards_(parts.backend) {}

  const Parts& parts() const { return parts_; }
  absl::Status fatal_error() const { return shards_.fatal_error(); }

  // Puts the shards' positions into the request. Until the next membership begins, the only call
  // served is an empty Apply, with which the coordinator tests that it can reach its incarnation.
  void EndMembership(worker_pb::RegisterRequest& request) ABSL_LOCKS_EXCLUDED(mutex_);
  // FAILED_PRECONDITION if the worker's store is not the fleet's.
  absl::Status BeginMembership(const worker_pb::Welcome& welcome) ABSL_LOCKS_EXCLUDED(mutex_);

  // The calls of the Worker service. Thread-safe.
  absl::StatusOr<worker_pb::ApplyResponse> Apply(
      const std::function<bool(worker_pb::ApplyRequest&)>& receive);
  absl::Status Collect(const worker_pb::CollectRequest& request, const ReadSession::PieceSink& sink,
                       const CancelCheck& check);
  absl::StatusOr<worker_pb::Checkpoint> Save(const worker_pb::SaveRequest& request,
                                             const CancelCheck& check);
  absl::StatusOr<worker_pb::Done> Load(const worker_pb::LoadRequest& request,
                                       const CancelCheck& check);
  absl::StatusOr<worker_pb::Checkpoint> Import(const worker_pb::ImportRequest& request,
                                               const CancelCheck& check);
  absl::StatusOr<worker_pb::CommunicatorId> NewCommunicator(const worker_pb::Membership& request,
                                                            const CancelCheck& check);
  absl::StatusOr<worker_pb::Done> JoinCommunicator(const worker_pb::JoinRequest& request,
                                                   const CancelCheck& check);

 private:
  struct Session {
    ReadSession reads;
    ObjectAccess& store;
  };

  bool IsCurrentIncarnation(const worker_pb::Membership& membership) ABSL_LOCKS_EXCLUDED(mutex_);
  absl::StatusOr<std::shared_ptr<Session>> SessionOf(const worker_pb::Membership& membership)
      ABSL_LOCKS_EXCLUDED(mutex_);

  const Parts parts_;
  ShardSet shards_;

  absl::Mutex mutex_;
  worker_pb::Membership membership_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<Session> session_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_WORKER_WORKER_NODE_H_
