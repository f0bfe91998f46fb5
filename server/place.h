#ifndef BINFLEET_SERVER_PLACE_H_
#define BINFLEET_SERVER_PLACE_H_

#include <compare>
#include <cstdint>

#include "server/wire.h"

namespace binfleet {

using WorkerId = uint32_t;

// Stands for one generation of one book.
using BookNumber = uint64_t;

// Where a change stands in the journal. The default comes before all.
struct Place {
  static Place Of(const wire::Change& change) { return {change.position(), change.part()}; }
  static Place Of(const wire::Place& message) { return {message.position(), message.part()}; }

  wire::Place ToProto() const {
    wire::Place message;
    message.set_position(position);
    message.set_part(part);
    return message;
  }

  auto operator<=>(const Place&) const = default;

  uint64_t position = 0;
  uint32_t part = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_PLACE_H_
