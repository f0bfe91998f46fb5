#ifndef BINFLEET_SERVER_COORDINATOR_BOOKS_BOOK_RECOVERY_H_
#define BINFLEET_SERVER_COORDINATOR_BOOKS_BOOK_RECOVERY_H_

#include <vector>

#include "server/coordinator/books/book_state.h"

namespace binfleet {

// Rebuilds the books that the log has recovered.
absl::StatusOr<std::vector<BookPtr>> RecoverBooks(ShardTable& shards);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_BOOKS_BOOK_RECOVERY_H_
