#ifndef BINFLEET_SERVER_COORDINATOR_BOOKS_BOOK_LEDGER_H_
#define BINFLEET_SERVER_COORDINATOR_BOOKS_BOOK_LEDGER_H_

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "binfleet/v1/fleet.pb.h"
#include "core/book_ref.h"
#include "core/ledger_edits.h"
#include "core/recent_nonces.h"
#include "core/repeat_policy.h"
#include "server/coordinator/books/book_schema.h"
#include "server/protocol/messages.h"

namespace binfleet {

// What the first message of a task says.
struct TaskHeader {
  std::optional<Attempt> attempt;  // None if it has no key.
  std::optional<Nonce> nonce;
  v1::Task::Restore restore = v1::Task::RESTORE_NONE;
  uint64_t revision = 0;  // Of its handle. See BookRef.
};

enum class KeyStatus : uint8_t {
  kNew,
  kResent,     // This very attempt has counted, and its answer was lost.
  kDuplicate,  // Another attempt has counted under the key.
};

// A book's ledger and nonces, and the part of a commit record that changes them. Not thread-safe.
class BookLedger {
 public:
  // Comes first. Entries that have no scope have counted for these.
  void SetFirstHistograms(std::span<const BookedHistogram> booked);

  // Looks at the header alone, so kNew means that the contents have to decide.
  absl::StatusOr<KeyStatus> Check(const TaskHeader& header, const BookSchema& schema) const;
  absl::StatusOr<bool> MaySkip(const Attempt& attempt, std::span<const std::string> histograms,
                               const BookSchema& schema) const;
  bool HasName(const Attempt& attempt) const;

  struct Decision {
    bool Counts(const std::string& histogram) const {
      return status == KeyStatus::kNew &&
             (!histograms || std::ranges::binary_search(*histograms, histogram));
    }

    KeyStatus status;
    // The names of the histograms that count, sorted; unset if all do.
    std::optional<std::vector<std::string>> histograms;
  };
  // What a task without a key has filled. Those that fill the same share one entry, a source, which
  // tells a drop where their cells are.
  struct Unkeyed {
    FilledHistograms histograms;
    FilledHistograms left_empty;
  };
  struct Task {
    const TaskHeader& header;
    std::span<const HistogramDigest> digests;  // If it has a key.
    const Unkeyed& unkeyed;                    // If it has none.
    std::span<const LedgerEntry> carried;      // Of tasks whose cells were summed elsewhere.
  };
  // Writes into `commit` what the task would change, which for a duplicate is only in the ledger.
  absl::StatusOr<Decision> Prepare(const Task& task, const BookRef& book, const SchemaPtr& schema,
                                   stored_pb::Commit& commit);
  // Writes into `commit` a ledger of the entries that `edit` keeps. `keeps_old_cells` says that
  // some histogram that the book was made with keeps its cells.
  absl::Status PrepareRewrite(absl::FunctionRef<absl::Status(const Ledger&, KeepEntry)> edit,
                              bool keeps_old_cells, stored_pb::Commit& commit) const;
  // Fails only for a damaged record.
  absl::Status Apply(const stored_pb::Commit& commit);

  uint64_t tasks() const { return tasks_; }
  bool all_keyed() const { return tasks_ == keyed_tasks_; }
  // Tasks without a key from before the ledger recorded those.
  uint64_t unrecorded_tasks() const;
  // See BookSummary.Histogram.tasks.
  uint64_t CountTasksOf(const BookedHistogram& histogram) const;

  // The position of one listing of the ledger as it was at one moment. An edit replaces the ledger,
  // and until then it only grows.
  struct Cursor {
    std::shared_ptr<const Ledger> ledger;
    SchemaPtr schema;
    size_t next = 0;
    size_t end = 0;
    bool entries = false;        // List whole entries, and not the keys of tasks.
    bool complete_only = false;  // See ListTasksRequest.
    LedgerTables declared;
    std::map<const TaskScope*, std::shared_ptr<const TaskScope>> resolved;
  };
  Cursor Begin(SchemaPtr schema) const;
  // As much as makes a good message.
  v1::TaskKeys ListNext(Cursor& cursor) const;

 private:
  struct CachedScope {
    uint64_t schema_revision = 0;
    uint64_t revision = 0;
    std::shared_ptr<const TaskScope> scope;
  };

  KeyStatus StatusOfRepeat(const TaskHeader& header) const;
  const std::shared_ptr<const TaskScope>& ScopeOf(const BookSchema& schema, uint64_t revision,
                                                  uint64_t booker);
  uint64_t CountNewTasks(std::span<const LedgerEntry> entries) const;
  // Returns the entry for such tasks if this is the first.
  std::optional<LedgerEntry> CountUnkeyed(Unkeyed unkeyed, const BookRef& book,
                                          const BookSchema& schema,
                                          stored_pb::Commit& commit) const;
  absl::Status Record(LedgerEntry entry);
  void AddCoverage(const LedgerEntry& entry, const KeyHistory& before, uint64_t tasks);

  std::shared_ptr<Ledger> ledger_ = std::make_shared<Ledger>();
  RecentNonces nonces_;
  LedgerTables declared_;  // By the book's commit records.
  std::shared_ptr<const TaskScope> first_scope_;
  CachedScope latest_scope_;
  uint64_t tasks_ = 0;
  uint64_t keyed_tasks_ = 0;
  uint64_t unkeyed_tasks_ = 0;
  std::map<size_t, uint64_t> unkeyed_by_position_;
  absl::flat_hash_map<std::string, uint64_t> tasks_by_histogram_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_BOOKS_BOOK_LEDGER_H_
