// The one place where a book's cells and ledger change. Whatever can fail comes before the append
// to the log. Nothing here waits for the disk, so callers must sync before they report a result.
#ifndef BINFLEET_SERVER_COORDINATOR_BOOKS_COMMIT_H_
#define BINFLEET_SERVER_COORDINATOR_BOOKS_COMMIT_H_

#include "server/coordinator/books/book_state.h"
#include "server/coordinator/books/staged_task.h"

namespace binfleet {

// Looks at the header alone, so kNew means that the commit has to decide.
absl::StatusOr<KeyStatus> CheckTask(const BookState& book, const TaskHeader& header);

// The task must be sealed and in memory. kNew means that it has now counted. Otherwise, and on any
// error, no cell has changed.
absl::StatusOr<KeyStatus> CommitTask(StagedTask& task);

// For a drain: adds the payloads' cells, and in the same step has `from` apply `removal`, which
// clears them there or closes its shard. It also serves a book that is being restored.
absl::Status CommitMove(BookState& book, WorkerPayloads& payloads, WorkerId from,
                        worker_pb::Change removal);

// The part of a commit that recovery repeats as it is. It fails only for a damaged record.
absl::Status ApplyLedgerAndTotals(const BookState::Locked& state, const stored_pb::Commit& commit);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_BOOKS_COMMIT_H_
