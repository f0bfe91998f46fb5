#ifndef BINFLEET_SERVER_STORAGE_SQLITE_DATABASE_H_
#define BINFLEET_SERVER_STORAGE_SQLITE_DATABASE_H_

#include <cstdint>
#include <memory>
#include <string>

#include "server/storage/database.h"
#include "server/storage/directory.h"

namespace binfleet {

enum class SqliteJournal : uint8_t {
  kRollback,
  kWriteAhead,  // A commit takes one sync, where the other takes three.
};

// Makes the file if there is none. The directory must outlive the database.
absl::StatusOr<std::unique_ptr<Database>> OpenSqlite(
    Directory& directory, const std::string& name,
    SqliteJournal journal = SqliteJournal::kRollback);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_STORAGE_SQLITE_DATABASE_H_
