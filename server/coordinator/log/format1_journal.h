// The journal of release 0.1.0, which is read once, to move it into the SQL log.
#ifndef BINFLEET_SERVER_COORDINATOR_LOG_FORMAT1_JOURNAL_H_
#define BINFLEET_SERVER_COORDINATOR_LOG_FORMAT1_JOURNAL_H_

#include "server/coordinator/log/log_table.h"
#include "server/coordinator/log/metadata_db.h"
#include "server/store/object_store.h"

namespace binfleet {

// For a store that has objects of a position which the log lacks.
inline absl::Status StoreIsNewer(const std::string& log) {
  return absl::DataLossError(absl::StrCat(
      "the store has objects of a later run or position than the log knows, so ", log,
      " must be an old copy; use the right one, or put the store back from the same backup"));
}

absl::StatusOr<bool> HasJournal(const Directory& directory);

// Copies what the metadata and the workers' checkpoints lack into the empty table and the store,
// reads it back, and only then removes the journal. If it is interrupted, the next call resumes.
absl::Status ImportJournal(Directory& directory, MetadataDb& metadata, LogTable& table,
                           ObjectStore& store);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_LOG_FORMAT1_JOURNAL_H_
