// Rows fall into classes that agree on every growing axis. A device finds them, and the host then
// labels one row of each, so the columns need not leave the device.
#ifndef BINFLEET_CORE_ROW_CLASSES_H_
#define BINFLEET_CORE_ROW_CLASSES_H_

#include <cmath>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/column.h"
#include "core/storage.h"

namespace binfleet {

// The bins of a growing regular axis as it was booked.
struct BookedBins {
  // boost-histogram's position, operation for operation. Its floor is the bin.
  BF_HOST_DEVICE double Position(double x) const { return (x - min) / delta * bins; }

  // Equal for two values only if they share a bin. No whole number has the bits of 1, 2 or 3.
  BF_HOST_DEVICE int64_t KeyOf(double x) const {
    if (std::isfinite(x)) return BitCast<int64_t>(std::floor(Position(x)));
    if (std::isnan(x)) return 1;
    return x < 0 ? 2 : 3;
  }

  double min = 0;
  double delta = 0;
  double bins = 0;
};

struct ClassColumn {
  Column values;
  BookedBins regular;  // Without bins, the values are integers, and each is a key of its own.
};

struct RowClasses {
  Column of_rows;                     // uint32, on the device.
  std::shared_ptr<const void> owner;  // Of that column.
  std::vector<uint32_t> order;        // The classes, by their first rows.
  // For each column, its values in those rows, in the WidestType.
  std::vector<std::vector<Word>> examples;
};

BF_HOST_DEVICE inline ColumnType WidestType(const Column& column) {
  if (column.is_float()) return ColumnType::kFloat64;
  return column.type == ColumnType::kUint64 ? ColumnType::kUint64 : ColumnType::kInt64;
}

}  // namespace binfleet

#endif  // BINFLEET_CORE_ROW_CLASSES_H_
