// The checks on a request for a book.
#ifndef BINFLEET_SERVER_COORDINATOR_BOOKS_BOOKING_H_
#define BINFLEET_SERVER_COORDINATOR_BOOKS_BOOKING_H_

#include <vector>

#include "absl/status/statusor.h"
#include "server/coordinator/books/book_state.h"

namespace binfleet {

// Also decides each histogram's thresholds and placement.
absl::StatusOr<std::vector<ValidatedBooking>> CheckBook(const v1::CreateBookRequest& request,
                                                        const WorkerTable& workers);

// Fails with ALREADY_EXISTS, and names the difference, unless the book has just these histograms.
absl::Status CheckSame(BookState& book, const std::vector<ValidatedBooking>& wanted);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_BOOKS_BOOKING_H_
