#ifndef BINFLEET_SERVER_COORDINATOR_LOG_METADATA_DB_H_
#define BINFLEET_SERVER_COORDINATOR_LOG_METADATA_DB_H_

#include <memory>

#include "server/coordinator/log/commit_log.h"
#include "server/storage/database.h"
#include "server/storage/directory.h"

namespace binfleet {

// The tables of all that the log's entries add up to, as far as they have been folded. Not
// thread-safe.
class MetadataDb {
 public:
  using EntrySink = absl::FunctionRef<absl::Status(const stored_pb::Entry&)>;

  static absl::StatusOr<MetadataDb> Open(Directory& directory);
  // For a database that has the tables.
  explicit MetadataDb(std::unique_ptr<Database> database) : database_(std::move(database)) {}

  // Its last entries came from a journal of format 1.
  absl::StatusOr<bool> AwaitsImport();

  // The position of the last entry that it has.
  absl::StatusOr<uint64_t> ReadFolded();
  // Takes the entries that `list` gives, in one transaction. It skips those that it has, and a gap
  // is DATA_LOSS.
  absl::Status Fold(absl::FunctionRef<absl::Status(EntrySink)> list);

  absl::StatusOr<FleetRecord> ReadFleet();
  // Gives commits that add up to the same as the book's own.
  absl::Status ReadCommits(BookNumber book, CommitLog::CommitSink sink);

 private:
  std::unique_ptr<Database> database_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_LOG_METADATA_DB_H_
