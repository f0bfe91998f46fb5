#ifndef BINFLEET_SERVER_COORDINATOR_DELIVERY_READ_PINS_H_
#define BINFLEET_SERVER_COORDINATOR_DELIVERY_READ_PINS_H_

#include <cstdint>
#include <set>
#include <utility>
#include <vector>

#include "core/check.h"
#include "server/protocol/log_position.h"

namespace binfleet {

// The positions at which reads have pinned books. Workers get no change of a book from after its
// oldest pin, so a read needs no copy of the cells. Not thread-safe.
class ReadPins {
 public:
  void Add(BookNumber book, uint64_t position) { pins_.emplace(book, position); }

  void Remove(BookNumber book, uint64_t position) {
    const auto found = pins_.find({book, position});
    BF_CHECK(found != pins_.end());
    pins_.erase(found);
  }

  // UINT64_MAX if it has none.
  uint64_t Oldest(BookNumber book) const {
    const auto oldest = pins_.lower_bound({book, 0});
    return oldest == pins_.end() || oldest->first != book ? UINT64_MAX : oldest->second;
  }

  // A book comes once for each of its pins.
  std::vector<BookNumber> Books() const {
    std::vector<BookNumber> books;
    books.reserve(pins_.size());
    for (const auto& [book, position] : pins_) books.push_back(book);
    return books;
  }

 private:
  std::multiset<std::pair<BookNumber, uint64_t>> pins_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_DELIVERY_READ_PINS_H_
