#ifndef BINFLEET_SERVER_COORDINATOR_LOG_REPLAY_H_
#define BINFLEET_SERVER_COORDINATOR_LOG_REPLAY_H_

#include <vector>

#include "server/coordinator/log/log_index.h"
#include "server/coordinator/log/log_table.h"

namespace binfleet {

// CommitLog::ReadChanges, from the rows that the index names and from their segments.
absl::StatusOr<std::vector<LoggedChange>> ReplayShard(const LogIndex& index, LogTable& table,
                                                      ObjectStore& store, ShardKey shard,
                                                      LogPosition after, uint64_t until,
                                                      uint64_t max_bytes);

// The serialized changes of one extent of a commit. `row_changes` are those of its row.
absl::StatusOr<std::vector<Packet>> ReadExtent(const stored_pb::Commit& commit,
                                               const stored_pb::Commit::Extent& extent,
                                               std::string_view row_changes, ObjectStore& store);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_LOG_REPLAY_H_
