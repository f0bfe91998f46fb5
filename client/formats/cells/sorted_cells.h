// What a FileWriter gives each format.
#ifndef BINFLEET_CLIENT_FORMATS_CELLS_SORTED_CELLS_H_
#define BINFLEET_CLIENT_FORMATS_CELLS_SORTED_CELLS_H_

#include <cstdint>
#include <functional>
#include <span>

#include "client/formats/cells/cell_row.h"

namespace binfleet {

// Up to this size a histogram is dense in either format, and its cells are in plain C order.
inline constexpr double kSmallCells = 1 << 20;

// Cells in order, which can be read many times.
struct SortedCells {
  // Visits those that are not empty.
  absl::Status ForEach(const std::function<absl::Status(std::span<const uint64_t> bins,
                                                        std::span<const Word> cell)>& visit) const;

  Storage storage;
  CellOrder order;
  std::function<absl::Status(const KeyedSink&)> read;
  uint64_t filled = 0;  // How many are not empty.
};

// What a format has to write of one histogram.
struct HistogramCells {
  SortedCells uhi;    // With NaN bins folded, and fixed sums rounded.
  SortedCells exact;  // For the binfleet section, if it NeedsExactCells.
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_CELLS_SORTED_CELLS_H_
