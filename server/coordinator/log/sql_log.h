#ifndef BINFLEET_SERVER_COORDINATOR_LOG_SQL_LOG_H_
#define BINFLEET_SERVER_COORDINATOR_LOG_SQL_LOG_H_

#include <atomic>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "core/clock.h"
#include "server/coordinator/log/commit_log.h"
#include "server/coordinator/log/log_index.h"
#include "server/coordinator/log/log_table.h"
#include "server/coordinator/log/metadata_db.h"

namespace binfleet {

// The log of a durable fleet. Entries that wait together become one row of the LogTable, with the
// changes of small tasks in it. Rows are folded into the MetadataDb off the commit's path.
class SqlLog final : public CommitLog {
 public:
  struct Options {
    uint64_t byte_limit;
    const Clock* clock = &Clock::Real();
    absl::Duration keep_garbage = absl::ZeroDuration();
    // The operator accepts that the log lacks entries which the store shows up to this position.
    std::optional<uint64_t> accept_loss_until = std::nullopt;
  };

  // Recovers, and records this start. The directory and the store must outlive the log.
  static absl::StatusOr<std::unique_ptr<SqlLog>> Open(Directory& directory, ObjectStore& store,
                                                      const Options& options);

  // The same for a database that coordinators share, under the lease of `epoch`. Any error of the
  // database fails the log, since a new start finds out best what has been written.
  static absl::StatusOr<std::unique_ptr<SqlLog>> TakeOver(const DatabaseConnector& connect,
                                                          uint64_t epoch, const CancelCheck& check,
                                                          ObjectStore& store,
                                                          const Options& options);

  bool durable() const override { return true; }
  bool shared() const override { return directory_ == nullptr; }
  GarbageCollector& objects() override { return *objects_; }
  const FleetRecord& recovered() const override { return record_; }
  absl::Status ReadCommits(BookNumber book, CommitSink sink) override;

  absl::StatusOr<uint64_t> Append(stored_pb::Entry& entry, EntryData data) override;
  absl::StatusOr<uint64_t> Sync() override;
  void WhenSynced(SyncWaiter done) override;
  uint64_t synced() const override;
  absl::Status Confirm() override;
  absl::Status CheckHistory(uint64_t run, uint64_t position, const std::string& who) override;

  std::vector<std::function<void()>> SyncForWaiters() override;
  void AwaitWaiters() override;
  void Maintain() override;
  void CollectGarbage() override;

  absl::Status health() const override;
  absl::Status Fail(const absl::Status& cause) override;

  uint64_t bytes() const override { return index_->bytes(); }
  double fullness() const override;
  absl::Duration FullFor() const override;
  void Describe(v1::FleetStatus& status) const override;

  std::vector<Unsaved> ListUnsaved() const override { return index_->ListUnsaved(); }
  absl::StatusOr<std::vector<LoggedChange>> ReadChanges(ShardKey shard, LogPosition after,
                                                        uint64_t until,
                                                        uint64_t max_bytes) override;

 private:
  struct PendingRow {
    LogTable::Row row;
    uint64_t bytes = 0;
    uint64_t change_bytes = 0;  // With those in segments.
    std::vector<ObjectPin> objects;
    MonotonicTime since;
  };
  struct UnfoldedRow {
    LogIndex::RowPin pin;
    stored_pb::Group group;
  };

  SqlLog(Directory* directory, const Options& options, MetadataDb metadata,
         std::unique_ptr<LogTable> table)
      : directory_(directory),
        options_(options),
        table_(std::move(table)),
        metadata_(std::move(metadata)) {}

  absl::Status Recover(ObjectStore& store) ABSL_LOCKS_EXCLUDED(metadata_mutex_);
  absl::Status RecordStart(uint64_t folded);
  absl::Status CheckStore();
  absl::Status OpenFiles();
  absl::StatusOr<uint64_t> Sync(bool confirm) ABSL_LOCKS_EXCLUDED(mutex_);
  // Writes the first pending row, or else only confirms. It releases the lock meanwhile.
  void WriteOnce() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status FoldAndDeleteRows() ABSL_EXCLUSIVE_LOCKS_REQUIRED(metadata_mutex_);
  absl::Status Write(const LogTable::Row& row) ABSL_LOCKS_EXCLUDED(mutex_);
  // The spare file keeps room for the entries that are pending when the disk runs full.
  absl::Status AllocateSpare();

  Directory* const directory_;  // Null for a shared database, which has neither of the two files.
  const Options options_;
  const std::unique_ptr<LogTable> table_;
  std::unique_ptr<File> mark_;
  std::unique_ptr<File> spare_;
  FleetRecord record_;
  std::optional<GarbageCollector> objects_;
  std::optional<LogIndex> index_;
  std::atomic<uint64_t> pending_change_bytes_ = 0;
  std::atomic<uint64_t> folded_ = 0;
  absl::Status last_collection_;  // Only CollectGarbage uses it.

  absl::Mutex metadata_mutex_ ABSL_ACQUIRED_BEFORE(mutex_);
  MetadataDb metadata_ ABSL_GUARDED_BY(metadata_mutex_);
  MonotonicTime next_fold_ ABSL_GUARDED_BY(metadata_mutex_);
  std::vector<UnfoldedRow> folding_ ABSL_GUARDED_BY(metadata_mutex_);  // Until a fold succeeds.
  absl::Status last_maintenance_ ABSL_GUARDED_BY(metadata_mutex_);

  mutable absl::Mutex mutex_;
  uint64_t position_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t synced_ ABSL_GUARDED_BY(mutex_) = 0;
  // A row that failed stays, since it may be durable, and its objects must then be kept.
  std::deque<PendingRow> pending_ ABSL_GUARDED_BY(mutex_);
  bool writing_row_ ABSL_GUARDED_BY(mutex_) = false;  // The first of those.
  uint64_t writes_begun_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t writes_ended_ ABSL_GUARDED_BY(mutex_) = 0;
  std::vector<UnfoldedRow> unfolded_ ABSL_GUARDED_BY(mutex_);
  absl::Status health_ ABSL_GUARDED_BY(mutex_);
  absl::Status disk_full_ ABSL_GUARDED_BY(mutex_);
  MonotonicTime full_since_ ABSL_GUARDED_BY(mutex_) = kNever;

  absl::Mutex waiters_mutex_;
  std::vector<SyncWaiter> waiters_ ABSL_GUARDED_BY(waiters_mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_LOG_SQL_LOG_H_
