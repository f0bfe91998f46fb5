#ifndef BINFLEET_SERVER_COORDINATOR_QUERY_READ_STREAM_H_
#define BINFLEET_SERVER_COORDINATOR_QUERY_READ_STREAM_H_

#include <functional>

#include "server/coordinator/query/pinned_read.h"

namespace binfleet {

template <typename Message>
using Sink = std::function<absl::Status(const Message&)>;

// Streams one cut across the book, piece by piece, so that its memory does not follow the result.
absl::Status ReadBook(BookState& book, const v1::ReadRequest& request, const ReadContext& context,
                      const Sink<v1::ReadResponse>& sink);

// Streams the first `size` entries of the ledger, whole or as the keys of tasks.
absl::Status ReadLedger(const BookState& book, size_t size, bool entries,
                        const Sink<v1::TaskKeys>& sink);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_QUERY_READ_STREAM_H_
