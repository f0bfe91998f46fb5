// The tuples in which Python names and describes books.
#ifndef BINFLEET_CLIENT_PYTHON_BOOK_TUPLES_H_
#define BINFLEET_CLIENT_PYTHON_BOOK_TUPLES_H_

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "client/book_summary.h"
#include "client/python/bindings.h"
#include "nanobind/stl/string.h"

namespace binfleet::python {

using RefTuple = std::tuple<std::string, uint64_t, uint64_t>;
using BookingTuple = std::tuple<std::string, Spec, Placement>;

inline std::vector<Booking> ToBookings(const std::vector<BookingTuple>& histograms) {
  std::vector<Booking> bookings;
  bookings.reserve(histograms.size());
  for (const auto& [name, spec, placement] : histograms)
    bookings.push_back({name, spec, placement});
  return bookings;
}

// The book's tasks, and by name those that have filled each histogram.
inline nb::tuple ToCoverage(const BookSummary& summary) {
  nb::dict histograms;
  for (const BookSummary::Histogram& one : summary.histograms)
    histograms[nb::cast(one.name)] = one.tasks;
  return nb::make_tuple(summary.tasks, histograms);
}

}  // namespace binfleet::python

#endif  // BINFLEET_CLIENT_PYTHON_BOOK_TUPLES_H_
