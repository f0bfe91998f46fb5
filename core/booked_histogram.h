#ifndef BINFLEET_CORE_BOOKED_HISTOGRAM_H_
#define BINFLEET_CORE_BOOKED_HISTOGRAM_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "core/layout.h"

namespace binfleet {

// What a ledger needs to know of a histogram that its book has now. Spans of these are sorted by
// name.
struct BookedHistogram {
  std::string name;
  std::shared_ptr<const Layout> layout;
  uint64_t since = 1;   // The book's revision that added it, or last reset it.
  uint64_t booker = 0;  // See TaskOptions::booker.
};

// Null if there is none of that name.
inline const BookedHistogram* FindBooked(std::span<const BookedHistogram> booked,
                                         const std::string& name) {
  const auto found = std::ranges::lower_bound(booked, name, {}, &BookedHistogram::name);
  return found != booked.end() && found->name == name ? &*found : nullptr;
}

}  // namespace binfleet

#endif  // BINFLEET_CORE_BOOKED_HISTOGRAM_H_
