#ifndef BINFLEET_SERVER_COORDINATOR_LOG_LOG_TABLE_H_
#define BINFLEET_SERVER_COORDINATOR_LOG_LOG_TABLE_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "server/protocol/messages.h"
#include "server/storage/database.h"
#include "server/storage/directory.h"

namespace binfleet {

// The log's rows. Each holds the entries that were appended together, and is known by the position
// of the last. Thread-safe.
class LogTable {
 public:
  struct Row {
    uint64_t position() const { return group.entries().rbegin()->position(); }

    stored_pb::Group group;
    std::string changes;  // The frames of small tasks.
  };

  // Both take the log over, after which no append of an earlier owner succeeds. The directory must
  // outlive the table.
  static absl::StatusOr<std::unique_ptr<LogTable>> Open(Directory& directory);
  // `epoch` is the lease's. ABORTED if a later one has been there.
  static absl::StatusOr<std::unique_ptr<LogTable>> TakeOver(const DatabaseConnector& connect,
                                                            uint64_t epoch,
                                                            const CancelCheck& check);

  const std::string& name() const { return name_; }
  uint64_t head() const;

  // The commit: the row is durable once this succeeds. After RESOURCE_EXHAUSTED it may be repeated.
  // ABORTED if the log has another owner.
  absl::Status Append(const Row& row);
  // The same with no row. It is a write, so a primary that has lost its standby cannot answer it.
  absl::Status Confirm();

  absl::StatusOr<std::vector<uint64_t>> ListRows();
  absl::Status ForEachGroup(uint64_t after,
                            absl::FunctionRef<absl::Status(stored_pb::Group&)> visit);
  // DATA_LOSS if there is no such row.
  absl::StatusOr<stored_pb::Group> ReadGroup(uint64_t row);
  absl::StatusOr<std::string> ReadChanges(uint64_t row);
  absl::Status Delete(std::span<const uint64_t> rows);
  // The first UNAVAILABLE of a read. Its connection is then closed for good.
  absl::Status read_failure() const;

  // For an import, whose rows count only once SetHead has followed them.
  absl::Status Insert(const Row& row);
  absl::Status SetHead(uint64_t head);

 private:
  struct Connection {
    explicit Connection(std::unique_ptr<Database> opened) : database(std::move(opened)) {}

    absl::Mutex mutex;
    const std::unique_ptr<Database> database ABSL_PT_GUARDED_BY(mutex);
  };

  LogTable(std::shared_ptr<Connection> writer, std::shared_ptr<Connection> reader, std::string name)
      : name_(std::move(name)), writer_(std::move(writer)), reader_(std::move(reader)) {}

  absl::Status Fence(uint64_t epoch);
  absl::Status MoveHead(uint64_t head, uint64_t chain)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(writer_->mutex);
  absl::Status CheckMoved(const absl::StatusOr<std::optional<uint64_t>>& moved) const;
  absl::Status Read(const char* sql, Database::Values values, Database::Visit visit);
  absl::StatusOr<std::string> ReadColumn(const char* sql, uint64_t row);
  absl::StatusOr<stored_pb::Group> ParseGroup(std::string_view bytes, uint64_t row) const;

  const std::string name_;
  const std::shared_ptr<Connection> writer_;
  // In SQLite it is the writer. Elsewhere no replay or deletion holds up a commit.
  const std::shared_ptr<Connection> reader_;
  uint64_t epoch_ ABSL_GUARDED_BY(writer_->mutex) = 0;
  uint64_t head_ ABSL_GUARDED_BY(writer_->mutex) = 0;
  uint64_t chain_ ABSL_GUARDED_BY(writer_->mutex) = 0;  // A hash of all entries so far.

  mutable absl::Mutex failure_mutex_;
  absl::Status read_failure_ ABSL_GUARDED_BY(failure_mutex_);
};

// A lower bound on the positions that have been acknowledged, or 0. SQLite takes a damaged end of
// its write-ahead log for an unfinished write, and only this file can tell them apart.
absl::StatusOr<uint64_t> ReadSyncedMark(Directory& directory);
// It is not synced itself.
void WriteSyncedMark(File& file, uint64_t position);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_LOG_LOG_TABLE_H_
