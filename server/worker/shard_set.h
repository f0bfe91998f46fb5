#ifndef BINFLEET_SERVER_WORKER_SHARD_SET_H_
#define BINFLEET_SERVER_WORKER_SHARD_SET_H_

#include <cstdint>
#include <map>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/worker/book_shard.h"

namespace binfleet {

// For a call that is meant for another membership.
inline absl::Status NotThisWorker() {
  return absl::UnavailableError("the call is for a worker that is no longer here");
}

// A worker's shard of every book, for as long as its process lives. Thread-safe: one book is read
// while another is filled, and a third is saved.
class ShardSet {
 public:
  ShardSet(Backend& backend, WorkerStorage& storage) : backend_(backend), storage_(storage) {}

  // Reads the checkpoints. A corrupt one does not fail this, and is reported by Fence.
  absl::Status Load();

  // Accepts changes only for this incarnation from now on, and reports each book's position.
  void Fence(uint64_t incarnation, worker_pb::RegisterRequest& report);

  // Drops all other books, and those whose checkpoints are corrupt.
  absl::Status KeepOnly(std::span<const uint64_t> books);

  absl::StatusOr<worker_pb::ApplyResponse> Apply(const worker_pb::ApplyRequest& request);

  // A checkpoint never falls within a request, which may have moved data between its changes.
  absl::StatusOr<LogPosition> Save(BookNumber book, const CancelCheck& check);
  absl::Status SaveAll();

  std::shared_ptr<BookShard> ShardOf(BookNumber book) ABSL_LOCKS_EXCLUDED(mutex_);

  // Why the worker must exit, if it must. For a durable worker that is any failure of a shard,
  // since a restart repairs it, and otherwise only the failure of the device. It never waits.
  absl::Status fatal_error() const ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  using BookShards = std::map<BookNumber, std::shared_ptr<BookShard>>;

  BookShards List() const ABSL_LOCKS_EXCLUDED(mutex_);
  void OnShardFailure(const absl::Status& cause) ABSL_LOCKS_EXCLUDED(mutex_);

  Backend& backend_;
  WorkerStorage& storage_;
  bool orphans_removed_ = false;  // Only the thread that registers uses this.

  absl::Mutex apply_mutex_;  // Taken before all others.
  uint64_t incarnation_ ABSL_GUARDED_BY(apply_mutex_) = 0;

  mutable absl::Mutex mutex_;  // Taken after all others, and never held during any work.
  // A dropped book keeps its empty shard, so that a repeated call cannot open it again.
  BookShards shards_ ABSL_GUARDED_BY(mutex_);
  absl::Status fatal_error_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_WORKER_SHARD_SET_H_
