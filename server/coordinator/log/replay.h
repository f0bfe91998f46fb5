#ifndef BINFLEET_SERVER_COORDINATOR_LOG_REPLAY_H_
#define BINFLEET_SERVER_COORDINATOR_LOG_REPLAY_H_

#include <map>
#include <span>

#include "server/coordinator/log/commit_log.h"
#include "server/coordinator/log/segment_writer.h"

namespace binfleet {

// CommitLog::Replay, from the files of these segments.
absl::Status ReplaySegments(Directory& directory, std::span<const LogSegment> segments,
                            WorkerId worker, std::map<BookNumber, Gap> gaps,
                            CommitLog::ChangeSink send, CommitLog::LossSink lose);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_LOG_REPLAY_H_
