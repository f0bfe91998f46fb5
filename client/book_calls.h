// The messages about a book as a whole, which Fleet and Book share.
#ifndef BINFLEET_CLIENT_BOOK_CALLS_H_
#define BINFLEET_CLIENT_BOOK_CALLS_H_

#include <memory>
#include <vector>

#include "binfleet/v1/fleet.pb.h"
#include "client/book_description.h"
#include "client/book_summary.h"
#include "client/connection.h"

namespace binfleet {

// Makes a call that a Book message answers. `unsure` is as in Connection::Unary.
absl::StatusOr<std::shared_ptr<const BookDescription>> AskForDescription(
    const std::shared_ptr<Connection>& connection, const char* method,
    const google::protobuf::MessageLite& request, bool* unsure = nullptr);

absl::Status AppendBookings(const std::vector<Booking>& histograms,
                            google::protobuf::RepeatedPtrField<v1::Booking>& messages);

BookSummary FromProto(const v1::BookSummary& message);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_BOOK_CALLS_H_
