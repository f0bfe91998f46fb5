#ifndef BINFLEET_SERVER_PROTOCOL_LOG_POSITION_H_
#define BINFLEET_SERVER_PROTOCOL_LOG_POSITION_H_

#include <compare>
#include <cstdint>

#include "server/protocol/messages.h"

namespace binfleet {

using WorkerId = uint32_t;

// Stands for one generation of one book.
using BookNumber = uint64_t;
using ShardId = uint32_t;  // Unique within a book, and never 0.
// Stands for one stay of a shard on a worker. 0 is none.
using HomeId = uint64_t;

struct ShardKey {
  static ShardKey Of(const worker_pb::ShardKey& message) { return {message.book(), message.id()}; }

  worker_pb::ShardKey ToProto() const {
    worker_pb::ShardKey message;
    message.set_book(book);
    message.set_id(id);
    return message;
  }

  auto operator<=>(const ShardKey&) const = default;

  BookNumber book = 0;
  ShardId id = 0;
};

// Where a change stands in the log. The default comes before all.
struct LogPosition {
  static LogPosition Of(const worker_pb::Change& change) {
    return {change.position(), change.part()};
  }
  static LogPosition Of(const worker_pb::Place& message) {
    return {message.position(), message.part()};
  }

  worker_pb::Place ToProto() const {
    worker_pb::Place message;
    message.set_position(position);
    message.set_part(part);
    return message;
  }

  auto operator<=>(const LogPosition&) const = default;

  uint64_t position = 0;
  uint32_t part = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_PROTOCOL_LOG_POSITION_H_
