#ifndef BINFLEET_SERVER_WORKER_READ_SESSION_H_
#define BINFLEET_SERVER_WORKER_READ_SESSION_H_

#include <cstdint>
#include <functional>
#include <memory>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "kernels/backend.h"
#include "server/worker/shard_set.h"

namespace binfleet {

// Serves reads for one membership, and holds its NCCL rank. Thread-safe.
class ReadSession {
 public:
  using PieceSink = std::function<absl::Status(const worker_pb::Piece&)>;

  ReadSession(Backend& backend, ShardSet& shards) : backend_(backend), shards_(shards) {}

  // The calls of the Worker service.
  absl::Status Collect(const worker_pb::CollectRequest& request, const PieceSink& sink,
                       const CancelCheck& check);
  absl::StatusOr<worker_pb::CommunicatorId> NewCommunicator();
  absl::Status JoinCommunicator(const worker_pb::JoinRequest& request, const CancelCheck& check)
      ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  absl::Status CheckAtCut(const worker_pb::CollectRequest& request) const;

  // The window, summed over the ranks if the request says so. Null on all ranks but the first.
  absl::StatusOr<std::unique_ptr<Scratch>> SumWindow(const worker_pb::CollectRequest& request,
                                                     const worker_pb::Window& window,
                                                     const CancelCheck& check)
      ABSL_LOCKS_EXCLUDED(mutex_);
  CancelCheck WhileAtCut(const worker_pb::CollectRequest& request, const CancelCheck& check) const;
  absl::Status SendStored(const worker_pb::CollectRequest& request, const PieceSink& sink,
                          const CancelCheck& check);
  absl::Status SendFilled(const worker_pb::CollectRequest& request, const PieceSink& sink,
                          const CancelCheck& check);
  absl::Status SendWindows(const worker_pb::CollectRequest& request, const PieceSink& sink,
                           const CancelCheck& check);
  absl::Status SendLikelihood(const worker_pb::CollectRequest& request, const PieceSink& sink,
                              const CancelCheck& check);

  Backend& backend_;
  ShardSet& shards_;

  absl::Mutex mutex_;
  std::unique_ptr<Communicator> communicator_ ABSL_GUARDED_BY(mutex_);
  uint64_t communicator_number_ ABSL_GUARDED_BY(mutex_) = 0;
  uint32_t rank_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_WORKER_READ_SESSION_H_
