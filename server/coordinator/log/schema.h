// The tables of the log and of its metadata, in both engines. docs/internals.md describes them.
#ifndef BINFLEET_SERVER_COORDINATOR_LOG_SCHEMA_H_
#define BINFLEET_SERVER_COORDINATOR_LOG_SCHEMA_H_

#include "absl/status/status.h"
#include "server/storage/database.h"

namespace binfleet {

// For SQLite. Both make what is missing, and refuse a later version.
absl::Status MigrateLogTables(Database& database);
absl::Status MigrateMetadataTables(Database& database);

// The same for PostgreSQL, where one schema has all of those and the lease.
absl::Status MigratePostgresTables(Database& database);

// FAILED_PRECONDITION if the log has a later version.
absl::Status CheckLogVersion(Database& database);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_LOG_SCHEMA_H_
