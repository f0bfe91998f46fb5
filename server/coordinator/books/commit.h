// The one place where a book's cells and ledger change. Whatever can fail comes before the append
// to the log. Nothing here waits for the log, so callers must sync before they report a result.
#ifndef BINFLEET_SERVER_COORDINATOR_BOOKS_COMMIT_H_
#define BINFLEET_SERVER_COORDINATOR_BOOKS_COMMIT_H_

#include <cstdint>
#include <vector>

#include "server/coordinator/books/book_state.h"
#include "server/coordinator/books/open_task.h"

namespace binfleet {

// Looks at the header alone, so kNew means that the commit has to decide.
absl::StatusOr<KeyStatus> CheckTask(const BookState::Locked& state, const TaskHeader& header);

// The task must be sealed, and `segment` must pin the one that it has. kNew means that it has now
// counted. Otherwise, and on any error, no cell has changed.
absl::StatusOr<KeyStatus> CommitTask(const OpenTask& task, RoutedTask& routed, ObjectPin segment);

struct ShardChange {
  ShardId shard;
  uint32_t histogram;
  worker_pb::Change change = {};
};
// For an edit: appends the entry, with changes that take no memory.
absl::Status AppendChanges(const BookState::Locked& state, stored_pb::Entry& entry,
                           std::vector<ShardChange> changes);

// The part of a commit that recovery repeats as it is. It fails only for a damaged record.
absl::Status ApplyLedgerAndTotals(const BookState::Locked& state, const stored_pb::Commit& commit);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_BOOKS_COMMIT_H_
