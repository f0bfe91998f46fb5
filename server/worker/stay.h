#ifndef BINFLEET_SERVER_WORKER_STAY_H_
#define BINFLEET_SERVER_WORKER_STAY_H_

#include <cstdint>
#include <functional>
#include <memory>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "kernels/backend.h"
#include "server/random_id.h"
#include "server/worker/shelf.h"

namespace binfleet {

// All that a worker holds from one registration to the next: its cells, and its NCCL rank.
// Thread-safe.
class Stay {
 public:
  using PieceSink = std::function<absl::Status(const wire::Piece&)>;

  explicit Stay(Backend& backend) : backend_(backend), shelf_(backend) {}

  uint64_t incarnation() const { return incarnation_; }

  // The calls of the Worker service.
  wire::ApplyResponse Apply(const wire::ApplyRequest& request);
  absl::Status Collect(const wire::CollectRequest& request, const PieceSink& sink,
                       const KeepWaiting& wait);
  absl::StatusOr<wire::CommunicatorId> NewCommunicator();
  absl::Status JoinCommunicator(const wire::JoinRequest& request, const KeepWaiting& wait)
      ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  // Returns this worker's rank.
  absl::StatusOr<uint32_t> AllReduce(uint64_t communicator, Shelf::Collected& collected,
                                     const KeepWaiting& wait) ABSL_LOCKS_EXCLUDED(mutex_);

  Backend& backend_;
  const uint64_t incarnation_ = RandomId();
  Shelf shelf_;

  absl::Mutex mutex_;
  std::unique_ptr<Communicator> communicator_ ABSL_GUARDED_BY(mutex_);
  uint64_t communicator_number_ ABSL_GUARDED_BY(mutex_) = 0;
  uint32_t rank_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_WORKER_STAY_H_
