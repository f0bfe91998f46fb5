#ifndef BINFLEET_SERVER_WORKER_BOOK_SHARD_H_
#define BINFLEET_SERVER_WORKER_BOOK_SHARD_H_

#include <atomic>
#include <memory>
#include <optional>

#include "absl/synchronization/mutex.h"
#include "server/worker/checkpoint.h"

namespace binfleet {

// A worker's part of one book. Once a change has failed, so does every later change, read and
// checkpoint, for the cells are no longer whole. Thread-safe.
class BookShard {
 public:
  // `directory` is null for a worker that keeps nothing.
  BookShard(BookNumber book, Backend& backend, Directory* directory);

  absl::Status Load() ABSL_LOCKS_EXCLUDED(change_mutex_);

  // Skips a change that it has applied before.
  absl::Status Apply(const worker_pb::Change& change) ABSL_LOCKS_EXCLUDED(change_mutex_);

  // Changes wait meanwhile, and reads go on. `began` is called once no more can be applied.
  absl::StatusOr<LogPosition> Save(absl::FunctionRef<void()> began, const CancelCheck& wait)
      ABSL_LOCKS_EXCLUDED(change_mutex_);

  // Frees the cells and removes the files. It skips all changes from then on.
  absl::Status Drop() ABSL_LOCKS_EXCLUDED(change_mutex_);
  bool dropped() const { return dropped_; }

  LogPosition applied() const ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status health() const ABSL_LOCKS_EXCLUDED(mutex_);

  absl::StatusOr<std::unique_ptr<Scratch>> Gather(const worker_pb::TileList& tiles)
      ABSL_LOCKS_EXCLUDED(mutex_);
  absl::StatusOr<std::unique_ptr<Scratch>> Sum(const worker_pb::Window& window)
      ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  absl::Status Change(const worker_pb::Change& change) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<HistogramShard*> Find(uint32_t histogram) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // A store may find only at a read that an earlier change went wrong.
  absl::StatusOr<std::unique_ptr<Scratch>> Noted(absl::StatusOr<std::unique_ptr<Scratch>> read)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Backend& backend_;
  std::atomic<bool> dropped_ = false;

  absl::Mutex change_mutex_ ABSL_ACQUIRED_BEFORE(mutex_);
  std::optional<Checkpoint> checkpoint_ ABSL_GUARDED_BY(change_mutex_);

  mutable absl::Mutex mutex_;  // For the device: one thread at a time may use a store's cells.
  LogPosition applied_ ABSL_GUARDED_BY(mutex_);
  absl::Status health_ ABSL_GUARDED_BY(mutex_);
  HistogramShards stores_;  // Changing it takes both locks, and looking at it either.
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_WORKER_BOOK_SHARD_H_
