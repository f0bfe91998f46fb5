#include "core/windows.h"

#include <algorithm>
#include <utility>

#include "core/limits.h"
#include "core/status.h"

namespace binfleet {
namespace {

constexpr uint64_t kSparseWindowCells = 1 << 14;

// In so sparse a result, a window of the usual size would be a few tiles and the zeros between
// them.
bool IsSparseCopy(std::span<const TileSource> sources, uint64_t cells) {
  uint64_t filled = 0;
  for (const TileSource& source : sources) {
    if (!source.projection->keeps_offsets()) return false;
    filled += source.tiles->Count() << source.tile_shift;
  }
  return filled < cells / 32;
}

// Projection::Bounds of the tiles from `tile` to `last`.
Run BoundsOfTiles(const TileSource& source, uint64_t tile, uint64_t last) {
  const Run cells = {tile << source.tile_shift, (last - tile + 1) << source.tile_shift};
  if (source.blocks.empty()) return source.projection->Bounds(cells);
  const uint64_t block_cells = source.projection->cells_per_block();
  // How many cells of the listed blocks come before this cell.
  const auto rank = [&](uint64_t cell) -> uint64_t {
    const auto block = std::ranges::lower_bound(source.blocks, cell / block_cells);
    const bool listed = block != source.blocks.end() && *block == cell / block_cells;
    return (block - source.blocks.begin()) * block_cells + (listed ? cell % block_cells : 0);
  };
  const uint64_t first = rank(cells.first);
  return source.projection->Bounds({first, rank(cells.first + cells.count) - first});
}

// Returns how many cells it adds to the window.
uint64_t Widen(Run& window, uint64_t first, uint64_t end) {
  const uint64_t before = window.count;
  if (before > 0) {
    end = std::max(end, window.first + window.count);
    first = std::min(first, window.first);
  }
  window = {first, end - first};
  return window.count - before;
}

absl::Status TooSpread() {
  return Invalid("the result is spread over more than ", kMaxProjectedCells,
                 " cells beyond those that are filled; select less");
}

}  // namespace

bool Reaches(const TileSource& source, std::span<const uint64_t> tiles, Run window) {
  if (tiles.empty()) return false;
  const Run bounds = BoundsOfTiles(source, tiles.front(), tiles.back());
  const uint64_t inside = Intersect(bounds, window).count;
  if (inside == 0) return false;
  return tiles.size() == 1 || inside == bounds.count ||
         Reaches(source, tiles.first(tiles.size() / 2), window) ||
         Reaches(source, tiles.subspan(tiles.size() / 2), window);
}

absl::StatusOr<std::vector<Window>> WholeWindows(uint64_t cells, uint64_t stored_cells) {
  if (cells > kMaxProjectedCells + stored_cells) return TooSpread();
  std::vector<Window> windows;
  for (uint64_t first = 0; first < cells; first += kWindowCells) {
    windows.push_back({{first, std::min(kWindowCells, cells - first)}});
  }
  return windows;
}

absl::StatusOr<std::vector<Window>> SplitIntoWindows(std::span<const TileSource> sources,
                                                     uint64_t cells, uint64_t step) {
  std::vector<Window> windows;
  if (cells <= step) {
    // Looking at every tile here would take longer than the read.
    Window whole = {{0, cells}};
    for (size_t i = 0; i < sources.size(); ++i) {
      const TileSource& source = sources[i];
      if (source.tiles->empty()) continue;
      auto& tiles = whole.sources[i];
      if (!source.is_subset) continue;
      tiles = source.tiles->Sorted();
      std::erase_if(*tiles,
                    [&](uint64_t tile) { return BoundsOfTiles(source, tile, tile).count == 0; });
    }
    if (cells > 0 && !whole.sources.empty()) windows.push_back(std::move(whole));
    return windows;
  }

  if (IsSparseCopy(sources, cells)) step = std::min(step, kSparseWindowCells);
  std::map<uint64_t, Window> reached;
  uint64_t reached_cells = 0;
  uint64_t allowed_cells = kMaxProjectedCells;
  for (size_t i = 0; i < sources.size(); ++i) {
    const uint64_t tile_cells = uint64_t{1} << sources[i].tile_shift;
    for (const uint64_t tile : sources[i].tiles->Sorted()) {
      allowed_cells += tile_cells;
      const Run bounds = BoundsOfTiles(sources[i], tile, tile);
      const uint64_t end = bounds.first + bounds.count;
      for (uint64_t first = bounds.first; first < end; first = (first / step + 1) * step) {
        Window& window = reached[first / step];
        reached_cells += Widen(window.cells, first, std::min(end, (first / step + 1) * step));
        if (reached_cells > allowed_cells) return TooSpread();
        window.sources.try_emplace(i, std::in_place).first->second->push_back(tile);
      }
    }
  }
  windows.reserve(reached.size());
  for (auto& [number, window] : reached) windows.push_back(std::move(window));
  return windows;
}

}  // namespace binfleet
