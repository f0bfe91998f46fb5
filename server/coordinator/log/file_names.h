// The files of the coordinator's data directory.
#ifndef BINFLEET_SERVER_COORDINATOR_LOG_FILE_NAMES_H_
#define BINFLEET_SERVER_COORDINATOR_LOG_FILE_NAMES_H_

namespace binfleet {

inline constexpr char kLogName[] = "log.sqlite";
inline constexpr char kMetadataName[] = "catalog.sqlite";
inline constexpr char kMarkName[] = "synced";
inline constexpr char kSpareName[] = "spare";
inline constexpr char kMovedName[] = "moved";

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_LOG_FILE_NAMES_H_
