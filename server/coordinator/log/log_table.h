#ifndef BINFLEET_SERVER_COORDINATOR_LOG_LOG_TABLE_H_
#define BINFLEET_SERVER_COORDINATOR_LOG_LOG_TABLE_H_

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "server/protocol/messages.h"
#include "server/storage/database.h"

namespace binfleet {

// The log's rows, in SQLite. Each holds the entries that were appended together, and is known by
// the position of the last. Thread-safe.
class LogTable {
 public:
  struct Row {
    uint64_t position() const { return group.entries().rbegin()->position(); }

    stored_pb::Group group;
    std::string changes;  // The frames of small tasks.
  };

  // Takes the log over, after which no append of an earlier owner succeeds. The directory must
  // outlive the table.
  static absl::StatusOr<std::unique_ptr<LogTable>> Open(Directory& directory);

  const std::string& path() const { return path_; }
  uint64_t head() const ABSL_LOCKS_EXCLUDED(mutex_);

  // The commit: the row is durable once this succeeds. After RESOURCE_EXHAUSTED it may be repeated.
  absl::Status Append(const Row& row) ABSL_LOCKS_EXCLUDED(mutex_);

  absl::StatusOr<std::vector<uint64_t>> ListRows() ABSL_LOCKS_EXCLUDED(mutex_);
  // DATA_LOSS if there is no such row.
  absl::StatusOr<stored_pb::Group> ReadGroup(uint64_t row) ABSL_LOCKS_EXCLUDED(mutex_);
  absl::StatusOr<std::string> ReadChanges(uint64_t row) ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status Delete(std::span<const uint64_t> rows) ABSL_LOCKS_EXCLUDED(mutex_);

  // For an import, whose rows count only once SetHead has followed them.
  absl::Status Insert(const Row& row) ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status SetHead(uint64_t head) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  explicit LogTable(std::unique_ptr<Database> database)
      : path_(database->path()), database_(std::move(database)) {}

  absl::Status TakeOver() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status MoveHead(uint64_t head, uint64_t chain) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<std::string> ReadColumn(const char* sql, uint64_t row) ABSL_LOCKS_EXCLUDED(mutex_);

  const std::string path_;
  mutable absl::Mutex mutex_;
  const std::unique_ptr<Database> database_ ABSL_PT_GUARDED_BY(mutex_);
  uint64_t epoch_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t head_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t chain_ ABSL_GUARDED_BY(mutex_) = 0;  // A hash of all entries so far.
};

// A lower bound on the positions that have been acknowledged, or 0. SQLite takes a damaged end of
// its write-ahead log for an unfinished write, and only this file can tell them apart.
absl::StatusOr<uint64_t> ReadSyncedMark(Directory& directory);
// It is not synced itself.
void WriteSyncedMark(File& file, uint64_t position);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_LOG_LOG_TABLE_H_
