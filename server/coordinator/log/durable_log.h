#ifndef BINFLEET_SERVER_COORDINATOR_LOG_DURABLE_LOG_H_
#define BINFLEET_SERVER_COORDINATOR_LOG_DURABLE_LOG_H_

#include <cstdint>
#include <map>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "server/coordinator/log/metadata_db.h"
#include "server/coordinator/log/segment_writer.h"

namespace binfleet {

struct DurableLogOptions {
  uint64_t journal_limit;
  absl::Duration checkpoint_interval;
};

// The coordinator's data directory. An entry counts once the journal has synced it. A thread then
// folds it into the catalog, and removes the segments that no worker's checkpoint lags behind.
// Thread-safe.
class DurableLog {
 public:
  // Recovers, and records this start. The directory must outlive it.
  static absl::StatusOr<std::unique_ptr<DurableLog>> Open(Directory& directory,
                                                          const DurableLogOptions& options);
  ~DurableLog();

  SegmentWriter& journal() { return *journal_; }

  // As the catalog was at the start.
  const FleetRecord& record() const { return record_; }
  absl::Status ReadCommits(BookNumber book, MetadataDb::CommitSink sink);

  // Tasks must wait until checkpoints have let it be cut.
  bool full() const { return journal_->bytes() >= options_.journal_limit; }
  absl::Duration FullFor() const ABSL_LOCKS_EXCLUDED(mutex_);

  // Brings the catalog up to all that has been appended, and says how far every worker has come.
  absl::StatusOr<std::vector<Progress>> SyncAndApply();

  // The books that the worker should save now, as of the last time that the catalog was written.
  std::vector<BookNumber> DueCheckpoints(WorkerId worker) const;

  // Starts before a segment's first record.
  SegmentReader ReadSegment(uint64_t segment) const {
    return {directory_, {segment}, {segment - 1}};
  }

 private:
  struct Unsaved {
    Progress progress;
    absl::Time noticed;
  };

  DurableLog(Directory& directory, const DurableLogOptions& options, MetadataDb catalog)
      : directory_(directory), options_(options), catalog_(std::move(catalog)) {}

  void Run();
  bool NoteIfFull() ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status Fold() ABSL_EXCLUSIVE_LOCKS_REQUIRED(catalog_mutex_);
  void NoteUnsaved(const std::vector<Progress>& all) ABSL_LOCKS_EXCLUDED(mutex_);
  // Changes before this position hold on to room that the journal needs.
  uint64_t CrowdedUntil() const;

  Directory& directory_;
  const DurableLogOptions options_;
  std::unique_ptr<SegmentWriter> journal_;
  FleetRecord record_;

  absl::Mutex catalog_mutex_;  // Taken before the other.
  MetadataDb catalog_ ABSL_GUARDED_BY(catalog_mutex_);
  uint64_t folded_ ABSL_GUARDED_BY(catalog_mutex_) = 0;
  std::vector<Progress> progress_ ABSL_GUARDED_BY(catalog_mutex_);

  mutable absl::Mutex mutex_;
  std::map<std::pair<WorkerId, BookNumber>, Unsaved> unsaved_ ABSL_GUARDED_BY(mutex_);
  absl::Time full_since_ ABSL_GUARDED_BY(mutex_) = absl::InfiniteFuture();

  absl::Notification stop_;
  std::thread thread_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_LOG_DURABLE_LOG_H_
