// A book, as the public API shows it.
#ifndef BINFLEET_SERVER_COORDINATOR_BOOKS_BOOK_DESCRIPTION_H_
#define BINFLEET_SERVER_COORDINATOR_BOOKS_BOOK_DESCRIPTION_H_

#include <vector>

#include "binfleet/v1/fleet.pb.h"
#include "server/coordinator/books/book_state.h"

namespace binfleet {

v1::Book DescribeBook(const BookRef& ref, const std::vector<ValidatedBooking>& histograms);
// For a handle of `revision`, or of the present one if that is 0.
v1::Book DescribeBook(const BookState& book, uint64_t revision);

v1::BookSummary SummarizeBook(const BookState& book);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_BOOKS_BOOK_DESCRIPTION_H_
