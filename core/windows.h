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

// The tiles of one term on one device.
struct TileSource {
  const Projection* projection;
  int tile_shift;
  const TileSet* tiles;
  // The ascending numbers of the blocks that the projection's bases belong to. Empty means 0, 1,
  // ...
  std::span<const uint64_t> blocks = {};
  // The device has other tiles beside `tiles`, so each window must list those that reach it.
  bool is_subset = false;
};

struct Window {
  Run cells;
  // The sources that reach it, by position, and with which of their tiles. Unset means any.
  std::map<size_t, std::optional<std::vector<uint64_t>>> sources;
};

// Whether one of the source's `tiles`, which are ascending, may add to the window.
bool Reaches(const TileSource& source, std::span<const uint64_t> tiles, Run window);

// Every window of a result with computed terms. They list no sources.
absl::StatusOr<std::vector<Window>> WholeWindows(uint64_t cells, uint64_t stored_cells);

// The parts of a result of `cells` that the sources can reach, ascending. None crosses a multiple
// of `step`. The rest of the result is zero.
absl::StatusOr<std::vector<Window>> SplitIntoWindows(std::span<const TileSource> sources,
                                                     uint64_t cells, uint64_t step = kWindowCells);

}  // namespace binfleet

#endif  // BINFLEET_CORE_WINDOWS_H_
