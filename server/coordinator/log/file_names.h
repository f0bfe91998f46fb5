// The files of the coordinator's data directory, beside the log's segments.
#ifndef BINFLEET_SERVER_COORDINATOR_LOG_FILE_NAMES_H_
#define BINFLEET_SERVER_COORDINATOR_LOG_FILE_NAMES_H_

namespace binfleet {

inline constexpr char kMetadataName[] = "catalog.sqlite";
inline constexpr char kMarkName[] = "synced";

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_LOG_FILE_NAMES_H_
