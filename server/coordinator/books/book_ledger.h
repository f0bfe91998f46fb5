#ifndef BINFLEET_SERVER_COORDINATOR_BOOKS_BOOK_LEDGER_H_
#define BINFLEET_SERVER_COORDINATOR_BOOKS_BOOK_LEDGER_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "binfleet/v1/fleet.pb.h"
#include "core/recent_nonces.h"
#include "core/repeat_policy.h"
#include "server/protocol/messages.h"

namespace binfleet {

// What the first message of a task says.
struct TaskHeader {
  std::optional<Attempt> attempt;  // None if it has no key.
  std::optional<Nonce> nonce;
  v1::Task::Restore restore = v1::Task::RESTORE_NONE;
};

enum class KeyStatus : uint8_t {
  kNew,
  kResent,     // This very attempt has counted, and its answer was lost.
  kDuplicate,  // Another attempt has counted under the key.
};

// A book's ledger and nonces, and the part of a commit record that changes them. Not thread-safe.
class BookLedger {
 public:
  // Looks at the header alone, so kNew means that the contents have to decide.
  absl::StatusOr<KeyStatus> Check(const TaskHeader& header) const;
  absl::StatusOr<bool> MaySkip(const Attempt& attempt,
                               std::span<const std::string> histograms) const;

  struct Decision {
    bool Counts(const std::string& histogram) const {
      return status == KeyStatus::kNew &&
             (!histograms || std::ranges::binary_search(*histograms, histogram));
    }

    KeyStatus status;
    // The names of the histograms that count, sorted; unset if all do.
    std::optional<std::vector<std::string>> histograms;
  };
  // Writes into `commit` what the task would change, which for a duplicate is at most fingerprints.
  // `carried` are the entries of tasks whose cells were summed elsewhere.
  absl::StatusOr<Decision> Prepare(const TaskHeader& header,
                                   std::span<const HistogramDigest> digests,
                                   std::span<const LedgerEntry> carried, stored_pb::Commit& commit);
  // Fails only for a damaged record.
  absl::Status Apply(const stored_pb::Commit& commit);

  uint64_t tasks() const { return tasks_; }
  size_t size() const { return ledger_.size(); }

  // The position of one listing of the ledger.
  struct Cursor {
    size_t next = 0;
    size_t end = 0;
    bool entries = false;  // List whole entries, and not the keys of tasks.
    LedgerTables declared;
  };
  // As much as makes a good message.
  v1::TaskKeys ListNext(Cursor& cursor) const;

 private:
  KeyStatus StatusOfRepeat(const TaskHeader& header) const;
  uint64_t CountNewTasks(std::span<const LedgerEntry> entries) const;

  Ledger ledger_;
  RecentNonces nonces_;
  LedgerTables declared_;  // By the book's commit records.
  uint64_t tasks_ = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_BOOKS_BOOK_LEDGER_H_
