// The checks on a request for a book.
#ifndef BINFLEET_SERVER_COORDINATOR_BOOKING_H_
#define BINFLEET_SERVER_COORDINATOR_BOOKING_H_

#include <vector>

#include "absl/status/statusor.h"
#include "server/coordinator/kept_book.h"

namespace binfleet {

// Also settles each histogram's thresholds and placement.
absl::StatusOr<std::vector<Booked>> CheckBook(const v1::CreateBookRequest& request,
                                              const Roster& roster);

// Fails with ALREADY_EXISTS, and names the difference, unless the book has just these histograms.
absl::Status CheckSame(KeptBook& book, const std::vector<Booked>& wanted);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_BOOKING_H_
