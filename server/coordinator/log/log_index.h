#ifndef BINFLEET_SERVER_COORDINATOR_LOG_LOG_INDEX_H_
#define BINFLEET_SERVER_COORDINATOR_LOG_LOG_INDEX_H_

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "core/clock.h"
#include "server/coordinator/log/commit_log.h"

namespace binfleet {

// Knows which rows, segments and checkpoints each shard needs to be rebuilt, and pins them. It
// learns only of entries that are durable, so nothing else can release anything. Thread-safe.
class LogIndex {
 public:
  // Keeps a row of the log.
  using RowPin = std::shared_ptr<const uint64_t>;

  // The collector must outlive it.
  LogIndex(GarbageCollector& objects, const Clock& clock) : objects_(objects), clock_(clock) {}
  ~LogIndex();

  // At the start: the shards as of all rows, and then each row that is left.
  void RecoverShards(std::span<const FleetRecord::Shard> shards) ABSL_LOCKS_EXCLUDED(mutex_);
  void RecoverRow(const stored_pb::Group& group) ABSL_LOCKS_EXCLUDED(mutex_);

  // For a row that has just become durable.
  RowPin AddRow(const stored_pb::Group& group) ABSL_LOCKS_EXCLUDED(mutex_);

  // A row with changes for one shard. It pins the row and their segments.
  struct Reference {
    RowPin row;
    std::vector<std::shared_ptr<const void>> segments;
    LogPosition last;
    uint64_t own_bytes = 0;
    uint64_t pinned_bytes = 0;
    MonotonicTime added;
  };
  // The first that has changes after `after`.
  std::optional<Reference> FindNext(ShardKey shard, LogPosition after) const
      ABSL_LOCKS_EXCLUDED(mutex_);

  std::vector<CommitLog::Unsaved> ListUnsaved() const ABSL_LOCKS_EXCLUDED(mutex_);
  uint64_t bytes() const { return bytes_; }  // Of the rows and segments that are pinned.
  std::vector<uint64_t> TakeReleasedRows() ABSL_LOCKS_EXCLUDED(released_mutex_);

 private:
  struct Shard {
    LogPosition saved;
    std::deque<Reference> unsaved;
    uint64_t own_bytes = 0;  // The sums over those.
    uint64_t pinned_bytes = 0;
    std::vector<ObjectPin> checkpoints;
  };

  RowPin PinRow(uint64_t row, uint64_t bytes);
  std::shared_ptr<const void> PinSegment(const stored_pb::Commit& commit, uint64_t bytes);
  // A shard that is not known is passed over, unless `adds_shards`.
  void AddCommit(const stored_pb::Entry& entry, const RowPin& row, uint64_t row_bytes,
                 bool adds_shards) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AddCheckpoint(const stored_pb::Checkpoint& checkpoint) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void RemoveBook(BookNumber book) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  GarbageCollector& objects_;
  const Clock& clock_;
  std::atomic<uint64_t> bytes_ = 0;

  absl::Mutex released_mutex_;
  std::vector<uint64_t> released_rows_ ABSL_GUARDED_BY(released_mutex_);

  mutable absl::Mutex mutex_ ABSL_ACQUIRED_BEFORE(released_mutex_);
  std::map<ShardKey, Shard> shards_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_LOG_LOG_INDEX_H_
