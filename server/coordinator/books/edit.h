// Edits of a book that is in use. Each is one entry of the log, and has been synced when it
// returns. They give the revision that the caller's handle goes on with.
#ifndef BINFLEET_SERVER_COORDINATOR_BOOKS_EDIT_H_
#define BINFLEET_SERVER_COORDINATOR_BOOKS_EDIT_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "server/coordinator/books/book_state.h"

namespace binfleet {

// Adds those that the book lacks, and checks the others. A handle of `revision` that has missed a
// removal keeps that revision.
absl::StatusOr<uint64_t> AddHistograms(BookState& book, uint64_t revision,
                                       const std::vector<ValidatedBooking>& histograms,
                                       uint64_t booker);

// For an edit that removes, resets or drops. It waits a while for the memory to be free again.
absl::StatusOr<uint64_t> TakeAway(BookState& book, BookEdit edit, const CancelCheck& check);

stored_pb::Edit ToProto(const BookEdit& edit);
absl::StatusOr<BookEdit> FromProto(const stored_pb::Edit& message);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_BOOKS_EDIT_H_
