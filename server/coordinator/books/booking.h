// The checks on a request for a book or for histograms.
#ifndef BINFLEET_SERVER_COORDINATOR_BOOKS_BOOKING_H_
#define BINFLEET_SERVER_COORDINATOR_BOOKS_BOOKING_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/coordinator/books/book_state.h"

namespace binfleet {

using BookingList = google::protobuf::RepeatedPtrField<v1::Booking>;

// Both also decide each histogram's thresholds and placement.
absl::StatusOr<std::vector<ValidatedBooking>> CheckBook(const v1::CreateBookRequest& request,
                                                        const WorkerTable& workers);
absl::StatusOr<std::vector<ValidatedBooking>> CheckBookings(const BookingList& bookings,
                                                            bool restore,
                                                            const WorkerTable& workers);

// Holds a book that gains histograms to the limits of one that is made in a single request.
absl::Status CheckBookSize(const std::vector<ValidatedBooking>& histograms);

// Fails with ALREADY_EXISTS, and names the difference, unless both have the same spec.
absl::Status CheckSame(const std::string& book, const ValidatedBooking& kept,
                       const ValidatedBooking& wanted);

// For bookings that were checked before, as the log keeps them.
v1::Booking ToProto(const ValidatedBooking& booking);
absl::StatusOr<std::vector<ValidatedBooking>> LoadBookings(const BookingList& bookings);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_BOOKS_BOOKING_H_
