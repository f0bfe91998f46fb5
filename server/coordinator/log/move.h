#ifndef BINFLEET_SERVER_COORDINATOR_LOG_MOVE_H_
#define BINFLEET_SERVER_COORDINATOR_LOG_MOVE_H_

#include <cstdint>

#include "server/storage/database.h"
#include "server/storage/directory.h"
#include "server/store/object_store.h"

namespace binfleet {

struct MovedFleet {
  uint64_t books = 0;
  uint64_t copied_bytes = 0;  // Of objects.
};

// Copies a fleet from its data directory and `from` to an empty PostgreSQL database and `to`, which
// may be the same store. The database gets all tables at once, after each object has been read
// back, so an interrupted move can be run again. No coordinator starts in the directory afterwards.
absl::StatusOr<MovedFleet> MoveFleet(Directory& directory, ObjectStore& from, Database& database,
                                     ObjectStore& to);

// FAILED_PRECONDITION if the directory's fleet has been moved, even in part.
absl::Status CheckNotMoved(Directory& directory);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_LOG_MOVE_H_
