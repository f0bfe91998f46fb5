#ifndef BINFLEET_SERVER_COORDINATOR_LOG_METADATA_FOLD_H_
#define BINFLEET_SERVER_COORDINATOR_LOG_METADATA_FOLD_H_

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "server/protocol/log_position.h"
#include "server/protocol/messages.h"
#include "server/storage/database.h"

namespace binfleet {

// Applies entries of the log to the metadata's tables, within one transaction. What every task
// changes is gathered first, so that thousands of tasks take a few statements.
class MetadataFold {
 public:
  explicit MetadataFold(Database& database) : database_(database) {}

  absl::Status Apply(const stored_pb::Entry& entry);
  // Must follow the last entry.
  absl::Status Flush();

 private:
  // Of one book.
  struct Gathered {
    uint64_t tasks = 0;
    v1::LedgerPart ledger;
    std::map<uint64_t, uint64_t> unkeyed;   // By the position in the ledger.
    std::map<int64_t, std::string> nonces;  // By the second.
    std::map<uint32_t, stored_pb::Commit::Totals> totals;
    std::map<std::pair<uint32_t, ShardId>, uint64_t> charges;
    std::map<ShardId, LogPosition> last;
  };

  absl::Status ApplyBooks(const stored_pb::Entry& entry);
  absl::Status ApplyCommit(uint64_t position, const stored_pb::Commit& commit);
  void Gather(uint64_t position, const stored_pb::Commit& commit);
  absl::Status Write(BookNumber book, const Gathered& gathered);

  Database& database_;
  std::map<BookNumber, Gathered> gathered_;
  uint64_t ledger_bytes_ = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_LOG_METADATA_FOLD_H_
