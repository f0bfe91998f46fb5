#ifndef BINFLEET_KERNELS_SPARSE_SPARSE_CELLS_H_
#define BINFLEET_KERNELS_SPARSE_SPARSE_CELLS_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "absl/status/statusor.h"
#include "core/storage.h"

namespace binfleet {

// Above the number of every cell.
inline constexpr uint64_t kNoEnd = UINT64_MAX;

// One piece of a histogram's filled cells, on the host: all of them from some number up to `end`.
struct SparseCells {
  std::vector<uint64_t> numbers;  // Ascending.
  std::vector<Word> words;
  uint64_t end = kNoEnd;
};

// Gives the piece that starts at `first`. Its end lies beyond that.
using FetchCells = std::function<absl::StatusOr<SparseCells>(uint64_t first)>;

}  // namespace binfleet

#endif  // BINFLEET_KERNELS_SPARSE_SPARSE_CELLS_H_
