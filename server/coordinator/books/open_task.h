#ifndef BINFLEET_SERVER_COORDINATOR_BOOKS_OPEN_TASK_H_
#define BINFLEET_SERVER_COORDINATOR_BOOKS_OPEN_TASK_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "server/coordinator/books/book_state.h"
#include "server/coordinator/ingest/routed_task.h"
#include "server/coordinator/placement/claims.h"

namespace binfleet {

absl::StatusOr<TaskHeader> ParseTaskHeader(const v1::Task& message);

// What the lead keeps of an open task, wherever its batches are: its header, its claims, and its
// entries for the ledger. Destroying it before its commit leaves nothing. Not thread-safe.
class OpenTask {
 public:
  // `schema` is the book's present one.
  OpenTask(BookPtr book, SchemaPtr schema, TaskHeader header);

  absl::StatusOr<LocalClaims*> Find(const std::string& histogram);
  // Takes the request's numbers, keys and ledger. After an error the task must be abandoned.
  absl::Status AddLedger(const v1::FillRequest& request);
  // For a task that a follower has routed: claims all that it uses.
  absl::Status Reclaim(const RoutedTask& routed);
  // The refusal of a follower's task that knows the histogram as it was before an edit.
  absl::Status Outdated(const std::string& histogram) const;
  // Completes the header, before the commit.
  absl::Status Seal(const RoutedTask& routed);

  BookState& book() const { return *book_; }
  const TaskHeader& header() const { return header_; }
  // The book's, when the task was opened.
  uint64_t book_revision() const { return book_revision_; }
  // For one that has been found.
  HistogramState& histogram(const std::string& name) const { return *in_use_.at(name).histogram; }
  // The entries of tasks whose cells were summed elsewhere.
  const std::vector<LedgerEntry>& carried() const { return carried_; }

 private:
  struct InUse {
    explicit InUse(HistogramPtr found) : histogram(std::move(found)), claims(*histogram) {}

    HistogramPtr histogram;  // It may outlast an edit.
    LocalClaims claims;
  };

  const BookPtr book_;  // First, since the claims are released in it.
  TaskHeader header_;
  SchemaPtr schema_;
  const uint64_t book_revision_;
  std::map<std::string, InUse> in_use_;
  std::vector<NamedNumber> numbers_;  // Seal moves them into the header.
  std::vector<LedgerEntry> carried_;
  LedgerTables declared_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_BOOKS_OPEN_TASK_H_
