#ifndef BINFLEET_SERVER_COORDINATOR_MERGER_H_
#define BINFLEET_SERVER_COORDINATOR_MERGER_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "binfleet/v1/fleet.pb.h"
#include "core/storage.h"
#include "server/coordinator/roster.h"

namespace binfleet {

// Sums one piece of a read over the workers that hold parts of it. GPU workers all-reduce through
// NCCL and one of them sends the sum. The others each send their part, and so do GPU workers while
// NCCL is failing; those parts are added here, in the order of the workers. Thread-safe.
class Merger {
 public:
  struct Job {
    wire::CollectRequest request;
    Storage storage = Storage::kDouble;
    std::vector<MemberPtr> holders;
    std::vector<MemberPtr> ranks;  // None, or all GPU holders and perhaps more.
  };

  // Overwrites `sum`, which has the size of the piece.
  absl::Status Sum(const Job& job, std::span<Word> sum, const KeepWaiting& wait);

  v1::FleetStatus::Merges Describe() const ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  // Returns false, with `sum` zeroed, if the ranks have to merge over gRPC after all.
  absl::StatusOr<bool> AllReduce(const Job& job, std::span<Word> sum, const KeepWaiting& wait)
      ABSL_LOCKS_EXCLUDED(collective_mutex_);
  absl::Status Join(const std::vector<MemberPtr>& ranks, const KeepWaiting& wait)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(collective_mutex_);

  // All ranks must see collectives in one order, so there is one at a time.
  absl::Mutex collective_mutex_;
  std::vector<MemberPtr> ranks_ ABSL_GUARDED_BY(collective_mutex_);
  bool joined_ ABSL_GUARDED_BY(collective_mutex_) = false;
  uint64_t communicator_ ABSL_GUARDED_BY(collective_mutex_) = 0;
  absl::Time retry_at_ ABSL_GUARDED_BY(collective_mutex_) = absl::InfinitePast();

  mutable absl::Mutex mutex_ ABSL_ACQUIRED_AFTER(collective_mutex_);
  v1::FleetStatus::Merges merges_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_MERGER_H_
