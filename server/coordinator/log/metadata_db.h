#ifndef BINFLEET_SERVER_COORDINATOR_LOG_METADATA_DB_H_
#define BINFLEET_SERVER_COORDINATOR_LOG_METADATA_DB_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "server/coordinator/log/commit_log.h"
#include "server/coordinator/log/segment_reader.h"
#include "server/storage/database.h"

namespace binfleet {

// A SQLite database of all that the log's entries add up to, as far as its cursor. Not
// thread-safe.
class MetadataDb {
 public:
  static absl::StatusOr<MetadataDb> Open(Directory& directory);

  absl::StatusOr<SegmentCursor> ReadCursor();

  // Takes the reader's entries up to `position`, in one transaction.
  absl::Status Apply(SegmentReader& reader, uint64_t position);

  absl::StatusOr<FleetRecord> ReadFleet();
  absl::StatusOr<std::vector<Progress>> ReadProgress();

  // Gives commits that add up to the same as the book's own.
  absl::Status ReadCommits(BookNumber book, CommitLog::CommitSink sink);

 private:
  explicit MetadataDb(std::unique_ptr<Database> database) : database_(std::move(database)) {}

  std::unique_ptr<Database> database_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_LOG_METADATA_DB_H_
