// For work on many tiles of one histogram.
#ifndef BINFLEET_CORE_TILE_LISTS_H_
#define BINFLEET_CORE_TILE_LISTS_H_

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "core/batch.h"
#include "core/layout.h"
#include "core/tile_set.h"

namespace binfleet {

// Cuts `tiles`, which must outlive the result, into pieces whose cells take up to `bytes`.
inline std::vector<std::span<const uint64_t>> IntoPieces(std::span<const uint64_t> tiles,
                                                         const Layout& layout, size_t bytes) {
  const size_t step = bytes / layout.tile_bytes();
  std::vector<std::span<const uint64_t>> pieces;
  for (size_t first = 0; first < tiles.size(); first += step) {
    pieces.push_back(tiles.subspan(first, std::min(step, tiles.size() - first)));
  }
  return pieces;
}

// Inserts the tiles that hold the cells of a run of blocks.
inline void InsertBlocks(const Layout& layout, Run blocks, TileSet& tiles) {
  const uint64_t cells = layout.cells_per_block();
  tiles.InsertCells({blocks.first * cells, blocks.count * cells}, layout.tile_shift());
}

// The cells of each tile.
inline std::vector<Run> RunsOfTiles(std::span<const uint64_t> tiles, const Layout& layout) {
  std::vector<Run> runs;
  runs.reserve(tiles.size());
  for (const uint64_t tile : tiles) {
    runs.push_back({tile << layout.tile_shift(), layout.tile_cells()});
  }
  return runs;
}

// A run for each cell.
inline std::vector<Run> RunsOfSingles(std::span<const uint64_t> cells) {
  std::vector<Run> runs;
  runs.reserve(cells.size());
  for (const uint64_t cell : cells) runs.push_back({cell, 1});
  return runs;
}

}  // namespace binfleet

#endif  // BINFLEET_CORE_TILE_LISTS_H_
