// Tells whether a snapshot's cells are still those that binfleet wrote, whatever the format.
#ifndef BINFLEET_CLIENT_FORMATS_UHI_CHECKSUM_H_
#define BINFLEET_CLIENT_FORMATS_UHI_CHECKSUM_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/cells/sorted_cells.h"
#include "client/formats/uhi/stored_array.h"

namespace binfleet {

// A sum of one hash for each number, so that neither order nor sparseness matters.
// docs/formats.md specifies it.
class CellChecksum {
 public:
  CellChecksum(const std::vector<uint64_t>& extents, size_t numbers_per_cell, NumberType type);

  // The row's words are the numbers of each cell in turn.
  void Add(const CellRow& row);
  // Likewise for cells that are consecutive in C order.
  void Add(CellKey first, std::span<const Word> numbers);

  uint64_t value() const { return value_; }

 private:
  void AddNumbers(uint64_t position, uint64_t step, std::span<const Word> numbers);

  std::vector<uint64_t> strides_;
  size_t numbers_per_cell_;
  NumberType type_;
  uint64_t value_ = 0;
};

// Returns the checksums of what a format is about to write. The same pass sets `filled`.
absl::StatusOr<Checksums> SurveyCells(const Spec& spec, HistogramCells& cells);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_UHI_CHECKSUM_H_
