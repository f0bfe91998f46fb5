#ifndef BINFLEET_SERVER_STORAGE_POSTGRES_DATABASE_H_
#define BINFLEET_SERVER_STORAGE_POSTGRES_DATABASE_H_

#include <memory>

#include "server/storage/database.h"
#include "server/storage/postgres_url.h"

namespace binfleet {

// Connects to whichever of the URL's servers takes writes, with the schema `binfleet` as the
// default, and refuses one that could lose a commit.
//
// After any error the connection is closed, and all later calls fail too. Nobody then knows whether
// the last commit took effect. No statement is ever cancelled, since a commit that waits for a
// standby would report success. The exception is DATA_LOSS, from a Query outside of a transaction
// that meets a damaged row: other rows can still be read.
absl::StatusOr<std::unique_ptr<Database>> ConnectToPostgres(const PostgresUrl& url,
                                                            CancelCheck check);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_STORAGE_POSTGRES_DATABASE_H_
