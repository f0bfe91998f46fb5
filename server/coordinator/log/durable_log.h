#ifndef BINFLEET_SERVER_COORDINATOR_LOG_DURABLE_LOG_H_
#define BINFLEET_SERVER_COORDINATOR_LOG_DURABLE_LOG_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "core/clock.h"
#include "server/coordinator/log/commit_log.h"
#include "server/coordinator/log/metadata_db.h"
#include "server/coordinator/log/segment_writer.h"

namespace binfleet {

struct DurableLogOptions {
  uint64_t byte_limit;
  absl::Duration checkpoint_interval;
  const Clock* clock = &Clock::Real();
};

// The log in the coordinator's data directory. One thread syncs for all tasks that wait. Another
// applies the entries to the metadata database, and removes the segments that every worker's
// checkpoint has passed.
class DurableLog final : public CommitLog {
 public:
  // Recovers, and records this start. The directory must outlive the log.
  static absl::StatusOr<std::unique_ptr<DurableLog>> Open(Directory& directory,
                                                          const DurableLogOptions& options);
  ~DurableLog() override;

  bool durable() const override { return true; }
  const FleetRecord& recovered() const override { return record_; }
  absl::Status ReadCommits(BookNumber book, CommitSink sink) override;

  void AddFrame(const Packet& change, std::vector<Packet>& frames) const override;
  absl::StatusOr<uint64_t> Append(stored_pb::Entry& entry, std::vector<Packet> frames) override {
    return writer_->Append(entry, std::move(frames));
  }

  absl::StatusOr<uint64_t> Sync() override { return writer_->Sync(writer_->position()); }
  void WhenSynced(std::function<void(absl::StatusOr<uint64_t>)> done) override;
  uint64_t synced() const override { return writer_->synced(); }

  absl::Status health() const override { return writer_->health(); }
  absl::Status Fail(const absl::Status& cause) override { return writer_->Fail(cause); }

  uint64_t bytes() const override { return writer_->bytes(); }
  double fullness() const override {
    return static_cast<double>(bytes()) / static_cast<double>(options_.byte_limit);
  }
  absl::Duration FullFor() const override;

  absl::StatusOr<std::vector<Progress>> SyncAndApply() override;
  std::vector<BookNumber> DueCheckpoints(WorkerId worker) const override;
  absl::Status Replay(WorkerId worker, std::map<BookNumber, Gap> gaps, ChangeSink send,
                      LossSink lose) override;

 private:
  using SyncWaiter = std::function<void(absl::StatusOr<uint64_t>)>;

  struct Unsaved {
    Progress progress;
    MonotonicTime noticed;
  };

  DurableLog(Directory& directory, const DurableLogOptions& options, MetadataDb database)
      : directory_(directory), options_(options), database_(std::move(database)) {}

  void RunSyncs() ABSL_LOCKS_EXCLUDED(sync_mutex_);
  void RunMaintenance();
  bool NoteIfFull() ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status ApplyToDatabase() ABSL_EXCLUSIVE_LOCKS_REQUIRED(database_mutex_);
  void NoteUnsaved(const std::vector<Progress>& all) ABSL_LOCKS_EXCLUDED(mutex_);
  // Unsaved changes before this position pin segments whose disk the log needs back.
  uint64_t CheckpointHorizon() const;

  Directory& directory_;
  const DurableLogOptions options_;
  std::unique_ptr<SegmentWriter> writer_;
  FleetRecord record_;

  absl::Mutex database_mutex_ ABSL_ACQUIRED_BEFORE(mutex_);
  MetadataDb database_ ABSL_GUARDED_BY(database_mutex_);
  uint64_t applied_ ABSL_GUARDED_BY(database_mutex_) = 0;
  std::vector<Progress> progress_ ABSL_GUARDED_BY(database_mutex_);

  mutable absl::Mutex mutex_;
  std::map<std::pair<WorkerId, BookNumber>, Unsaved> unsaved_ ABSL_GUARDED_BY(mutex_);
  MonotonicTime full_since_ ABSL_GUARDED_BY(mutex_) = kNever;

  absl::Mutex sync_mutex_;
  std::vector<SyncWaiter> sync_waiters_ ABSL_GUARDED_BY(sync_mutex_);
  bool stop_syncing_ ABSL_GUARDED_BY(sync_mutex_) = false;

  absl::Notification stop_;
  std::jthread sync_thread_;
  std::jthread maintenance_thread_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_LOG_DURABLE_LOG_H_
