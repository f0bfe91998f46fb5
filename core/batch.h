// The three forms of input to a histogram's cells. All are views of validated data.
#ifndef BINFLEET_CORE_BATCH_H_
#define BINFLEET_CORE_BATCH_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/column.h"
#include "core/storage.h"

namespace binfleet {

// Rows that are yet to be binned, with their labels already turned into numbers. A row has `width`
// weights, and weight k goes to
//
//   cell = bases[group[row] * width + k] + offset(row)
//
// unless the base or the offset is kDropped. The offset is the sum of bin * stride over the
// coordinates that are present.
struct Events {
  // Rows [first, first + count).
  Events Slice(size_t first, size_t count) const;

  // Turns the rows' offsets into the cell, or kDropped, of each of their weights. The groups must
  // be on the host.
  void ToCells(std::vector<uint64_t>& offsets) const;

  size_t rows = 0;
  size_t width = 1;
  std::vector<Column> coordinates;  // One for each fixed axis; absent where weights are spread.
  Column group;                     // An array of uint32. Absent means 0.
  std::span<const uint64_t> bases;  // On the host.
  Column weight;                    // rows * width values in C order. Absent means 1.
  Column sample;                    // For means alone.
  // Keeps device columns alive. A backend holds a copy until it has finished with them.
  std::shared_ptr<const void> owner;
};

// Rows that have been binned. All columns are on the host.
struct Entries {
  Column cells;   // An array of uint32 or uint64.
  Column weight;  // Absent means 1.
  Column sample;  // For means alone.
};

struct Run {
  uint64_t first;
  uint64_t count;
};

// Cells that have been summed already: runs of them, which may overlap, one after another.
struct Sums {
  std::span<const Run> runs;
  std::span<const Word> words;
};

// Means need a sample, and the other storages take none.
absl::Status CheckSample(Storage storage, const Column& sample);

// A histogram's magnitude is the sum of the absolute values of all its weights. Int64 and fixed
// cells cannot overflow while it is at most this.
inline constexpr uint64_t kMaxMagnitude = INT64_MAX;

// What a Plain cell stands for in that sum. It is 0 for the storages that cannot wrap.
BF_HOST_DEVICE inline uint64_t MagnitudeOfCell(Storage storage, const Word* cell) {
  if (storage == Storage::kInt64) return cell[0] > kMaxMagnitude ? -cell[0] : cell[0];
  if (!IsFixed(storage) || IsEmpty(cell, CellWords(storage))) return 0;
  const FixedSums sums = FixedSums::Read(cell, HasSquares(storage));
  const uint64_t sum = sums.sum.Abs().words[1];
  const uint64_t squares = sums.squares.Abs().words[2];
  return (sum > squares ? sum : squares) + 1;
}

// Adds two magnitudes. Fails if the sum exceeds kMaxMagnitude.
absl::StatusOr<uint64_t> AddMagnitudes(uint64_t a, uint64_t b);

// Checks that `count` weights on the host are whole numbers, and adds up their magnitudes.
absl::StatusOr<uint64_t> WeightMagnitude(const Column& weight, size_t count);

}  // namespace binfleet

#endif  // BINFLEET_CORE_BATCH_H_
