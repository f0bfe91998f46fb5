// Cutting a result into pieces, so that its size does not decide a read's memory.
#ifndef BINFLEET_CORE_WINDOWS_H_
#define BINFLEET_CORE_WINDOWS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/projection.h"
#include "core/tile_set.h"

namespace binfleet {

// A window of Weight cells then takes 64 MiB, and 180 MiB while a GPU sums it.
inline constexpr uint64_t kWindowCells = uint64_t{1} << 21;

// Where one term has cells in one shard. Range r holds cells [r << shift, (r + 1) << shift).
struct RangeSource {
  const Projection* projection;
  int shift;
  const RangeSet* ranges;
  // The ascending numbers of the blocks that the projection's bases belong to.
  std::span<const uint64_t> blocks;
  // The shard has other ranges too, so each window must list those that reach it.
  bool is_subset = false;
};

struct Window {
  Run cells;
  // The sources that reach it, by position, and with which of their ranges. Unset means any.
  std::map<size_t, std::optional<std::vector<uint64_t>>> sources;
};

// The cells of ranges `first` to `last`, as far as a histogram can have them.
Run CellsOfRanges(uint64_t first, uint64_t last, int shift);

// Whether one of the source's `ranges`, which are ascending, may add to the window.
bool Reaches(const RangeSource& source, std::span<const uint64_t> ranges, Run window);

// Every window of a result. They list no sources.
absl::StatusOr<std::vector<Window>> WholeWindows(uint64_t cells, uint64_t stored_cells);

// The parts of a result of `cells` that the sources can reach, ascending. None crosses a multiple
// of `step`. The rest of the result is zero. It takes time for every window, so it is not for
// results that are mostly empty.
std::vector<Window> SplitIntoWindows(std::span<const RangeSource> sources, uint64_t cells,
                                     uint64_t step = kWindowCells);

}  // namespace binfleet

#endif  // BINFLEET_CORE_WINDOWS_H_
