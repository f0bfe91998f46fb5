#ifndef BINFLEET_SERVER_COORDINATOR_QUERY_READ_STREAM_H_
#define BINFLEET_SERVER_COORDINATOR_QUERY_READ_STREAM_H_

#include <cstddef>
#include <functional>

#include "server/coordinator/query/pinned_read.h"

namespace binfleet {

// Where the messages of a read go.
struct ReadOutput {
  size_t max_message_bytes;
  // `may_wait` says that the read holds nobody back, so that it can wait for its client. Any longer
  // wait must poll `check`.
  std::function<absl::Status(const v1::ReadResponse&, bool may_wait, const CancelCheck& check)>
      send;
};

// Streams one cut across the book, piece by piece, so that its memory does not follow the result.
// `books` are the request's book and then its others.
absl::Status ReadBook(std::span<const BookPtr> books, const v1::ReadRequest& request,
                      const ReadContext& context, ReadScheduler::Ticket& ticket,
                      const ReadOutput& output);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_QUERY_READ_STREAM_H_
