#ifndef BINFLEET_SERVER_COORDINATOR_LOG_SEGMENT_WRITER_H_
#define BINFLEET_SERVER_COORDINATOR_LOG_SEGMENT_WRITER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "rpc/channel.h"
#include "server/coordinator/log/segment_reader.h"

namespace binfleet {

struct LogSegment {
  uint64_t first = 0;
  uint64_t last = 0;  // No position in it is later.
  uint64_t bytes = 0;
};

// Appends to the log's files, and removes them. Thread-safe.
class SegmentWriter {
 public:
  // Checks the records after `trusted`, and cuts off what a crash has left of the last. It fails if
  // that is not what a crash could have left.
  static absl::StatusOr<std::unique_ptr<SegmentWriter>> Open(Directory& directory,
                                                             SegmentCursor trusted,
                                                             uint64_t segment_bytes);

  // Gives the entry the next position, and takes room on the disk for it and for `frames`, which
  // are those of its deliveries. So a full disk fails here, where nothing has changed yet.
  absl::StatusOr<uint64_t> Append(stored_pb::Entry& entry, std::vector<Packet> frames);

  // Returns, once `position` is on the disk, the last that is. One caller writes and syncs for all
  // who wait. After a failure nobody knows what the disk holds, so every later call fails too.
  absl::StatusOr<uint64_t> Sync(uint64_t position);

  // Makes every later call fail, and returns how.
  absl::Status Fail(const absl::Status& cause);

  absl::Status health() const;
  uint64_t position() const;
  uint64_t synced() const;
  uint64_t bytes() const;
  bool disk_full() const;  // The latest task found no room.
  std::vector<LogSegment> ListSegments() const;

  // Removes the segments for which `obsolete` holds. That must not be so beyond the synced
  // position.
  absl::Status RemoveSegments(absl::FunctionRef<bool(const LogSegment&)> obsolete);

 private:
  // Bytes for one file, in a row.
  struct PendingWrite {
    std::shared_ptr<File> file;
    uint64_t offset;
    std::vector<Packet> parts;
  };

  SegmentWriter(Directory& directory, uint64_t segment_bytes)
      : directory_(directory), segment_bytes_(segment_bytes) {}

  absl::Status Recover(SegmentCursor trusted) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status MakeRoom(uint64_t bytes, bool for_task) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Queue(Packet bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Write(const std::vector<PendingWrite>& writes, uint64_t position);

  Directory& directory_;
  const uint64_t segment_bytes_;
  std::unique_ptr<File> mark_;  // Holds a position that has been synced.

  mutable absl::Mutex mutex_;
  std::map<uint64_t, LogSegment> segments_ ABSL_GUARDED_BY(mutex_);
  uint64_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::shared_ptr<File> open_ ABSL_GUARDED_BY(mutex_);  // The last segment, if it takes more.
  uint64_t end_ ABSL_GUARDED_BY(mutex_) = 0;            // Of the records in it.
  std::vector<PendingWrite> queued_ ABSL_GUARDED_BY(mutex_);
  uint64_t position_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t synced_ ABSL_GUARDED_BY(mutex_) = 0;
  bool writing_ ABSL_GUARDED_BY(mutex_) = false;
  bool disk_full_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Status health_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_LOG_SEGMENT_WRITER_H_
