#ifndef BINFLEET_SERVER_WORKER_SHARD_SET_H_
#define BINFLEET_SERVER_WORKER_SHARD_SET_H_

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "server/worker/book_shard.h"

namespace binfleet {

// For a call that is meant for another membership.
inline absl::Status NotThisWorker() {
  return absl::UnavailableError("the call is for a worker that is no longer here");
}

// The shards on a worker, by their homes. Thread-safe: one is read while another is filled, a third
// is saved and a fourth is loaded.
class ShardSet {
 public:
  explicit ShardSet(Backend& backend) : backend_(backend) {}

  // Accepts changes only for this incarnation from now on, and reports each shard's position. No
  // home is valid until Adopt.
  void Fence(uint64_t incarnation, worker_pb::RegisterRequest& report);
  // Gives the reported shards their new homes, and drops those that get 0.
  void Adopt(std::span<const HomeId> homes);

  absl::StatusOr<worker_pb::ApplyResponse> Apply(const worker_pb::ApplyRequest& request);
  // A checkpoint never falls within a request, which may have moved data between its changes.
  absl::StatusOr<worker_pb::Checkpoint> Save(const worker_pb::SaveRequest& request,
                                             ObjectAccess& store, const CancelCheck& check);
  absl::Status Load(const worker_pb::LoadRequest& request, ObjectAccess& store,
                    const CancelCheck& check);

  // UNAVAILABLE if the shard has moved away.
  absl::StatusOr<std::shared_ptr<BookShard>> Find(HomeId home) const ABSL_LOCKS_EXCLUDED(mutex_);

  // False if the change would be skipped. It never waits.
  bool Needs(const worker_pb::Change& change) const;
  // The failure of the device, after which the worker must exit. It never waits.
  absl::Status fatal_error() const ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  absl::Status ApplyRun(std::span<const worker_pb::Change* const> run) ABSL_LOCKS_EXCLUDED(mutex_);
  void CheckDevice() ABSL_LOCKS_EXCLUDED(mutex_);

  Backend& backend_;

  absl::Mutex apply_mutex_;  // Requests share it. Taken before all others.
  uint64_t incarnation_ ABSL_GUARDED_BY(apply_mutex_) = 0;
  std::vector<std::shared_ptr<BookShard>> reported_ ABSL_GUARDED_BY(apply_mutex_);

  mutable absl::Mutex mutex_;  // Taken after all others, and never held during any work.
  std::map<HomeId, std::shared_ptr<BookShard>> shards_ ABSL_GUARDED_BY(mutex_);
  // A repeated call cannot create a home up to this again.
  HomeId last_created_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Status fatal_error_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_WORKER_SHARD_SET_H_
