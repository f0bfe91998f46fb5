#ifndef BINFLEET_SERVER_COORDINATOR_LOG_REPLAY_H_
#define BINFLEET_SERVER_COORDINATOR_LOG_REPLAY_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "server/coordinator/log/durable_log.h"

namespace binfleet {

// The changes of one book that a worker lacks, and that are no longer in memory.
struct Gap {
  LogPosition after;
  LogPosition before;
  uint64_t since = 0;  // No change in the gap is earlier.
  uint64_t until = 0;  // The position of the last.
};

// Reads the gaps' changes from the archive, in order. A book whose changes are damaged or missing
// is handed to `lose` with the cause, and no more of it is sent; the others go on.
absl::Status Replay(DurableLog& archive, WorkerId worker, std::map<BookNumber, Gap> gaps,
                    absl::FunctionRef<absl::Status(worker_pb::Change)> send,
                    absl::FunctionRef<void(BookNumber, const std::string&)> lose);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_LOG_REPLAY_H_
