#ifndef BINFLEET_SERVER_WORKER_STAY_H_
#define BINFLEET_SERVER_WORKER_STAY_H_

#include <cstdint>
#include <functional>
#include <memory>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "kernels/backend.h"
#include "server/worker/shelf.h"

namespace binfleet {

// Serves reads for one membership, and holds its NCCL rank. Thread-safe.
class Stay {
 public:
  using PieceSink = std::function<absl::Status(const wire::Piece&)>;

  Stay(Backend& backend, Shelf& shelf) : backend_(backend), shelf_(shelf) {}

  // The calls of the Worker service.
  absl::Status Collect(const wire::CollectRequest& request, const PieceSink& sink,
                       const KeepWaiting& wait);
  absl::StatusOr<wire::CommunicatorId> NewCommunicator();
  absl::Status JoinCommunicator(const wire::JoinRequest& request, const KeepWaiting& wait)
      ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  // The window, summed over the ranks if the request says so. Null on all ranks but the first.
  absl::StatusOr<std::unique_ptr<Scratch>> SumWindow(const wire::CollectRequest& request,
                                                     const wire::Window& window,
                                                     const KeepWaiting& wait)
      ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status SendLikelihood(const wire::CollectRequest& request, const PieceSink& sink,
                              const KeepWaiting& wait);

  Backend& backend_;
  Shelf& shelf_;

  absl::Mutex mutex_;
  std::unique_ptr<Communicator> communicator_ ABSL_GUARDED_BY(mutex_);
  uint64_t communicator_number_ ABSL_GUARDED_BY(mutex_) = 0;
  uint32_t rank_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_WORKER_STAY_H_
