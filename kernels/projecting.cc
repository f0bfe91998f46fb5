#include "kernels/projecting.h"

#include <algorithm>
#include <numeric>

namespace binfleet {
namespace {

// Accepts or rejects whole ranges of tiles at a time.
void Select(const Projection& projection, Run window, Tiles tiles,
            std::vector<uint64_t>& selected) {
  const std::span<const uint64_t> numbers = tiles.numbers;
  const Run bounds = projection.Bounds(tiles.Hull());
  const uint64_t inside = Intersect(bounds, window).count;
  if (inside == 0) return;
  if (numbers.size() == 1 || inside == bounds.count) {
    selected.insert(selected.end(), numbers.begin(), numbers.end());
    return;
  }
  Select(projection, window, {numbers.first(numbers.size() / 2), tiles.shift}, selected);
  Select(projection, window, {numbers.subspan(numbers.size() / 2), tiles.shift}, selected);
}

}  // namespace

std::vector<uint64_t> TilesOfRun(Run cells, int shift) {
  std::vector<uint64_t> tiles(cells.count >> shift);
  std::iota(tiles.begin(), tiles.end(), cells.first >> shift);
  return tiles;
}

std::vector<uint64_t> SelectTiles(const Projection& projection, Run window, Tiles tiles) {
  std::vector<uint64_t> selected;
  if (!tiles.numbers.empty()) Select(projection, window, tiles, selected);
  return selected;
}

std::vector<AxisMap> JoinAxes(std::span<const AxisMap> axes) {
  std::vector<AxisMap> joined;
  for (const AxisMap& axis : axes) {
    if (axis.extent == 1 && axis.bins.front().to == 0 && !HasFactors(axis.bins)) continue;
    AxisMap* last = joined.empty() ? nullptr : &joined.back();
    if (last != nullptr && ((last->sums_every_bin() && axis.sums_every_bin()) ||
                            (last->keeps_every_bin() && axis.keeps_every_bin() &&
                             last->stride == axis.extent * axis.stride))) {
      last->extent *= axis.extent;
      last->stride = axis.stride;
    } else {
      joined.push_back(axis);
    }
  }
  if (joined.empty()) joined.push_back({.extent = 1, .stride = 0});
  return joined;
}

std::optional<std::vector<Move>> PlanMoves(const Projection& projection, Run window, Tiles tiles) {
  if (!projection.keeps_offsets()) return std::nullopt;
  const uint64_t block_cells = projection.cells_per_block();
  std::vector<Move> moves;
  uint64_t moved = 0;
  for (const uint64_t tile : tiles.numbers) {
    const Run cells = tiles.CellsOf(tile);
    for (uint64_t block = cells.first / block_cells; block < projection.bases.size(); ++block) {
      const Run part = Intersect(cells, {block * block_cells, block_cells});
      if (part.count == 0) break;
      if (projection.bases[block] == kDropped) continue;
      const uint64_t target = projection.bases[block] + (part.first - block * block_cells);
      const Run inside = Intersect({target, part.count}, window);
      if (inside.count == 0) continue;
      moved += inside.count;
      if (moved > window.count) return std::nullopt;
      moves.push_back(
          {{part.first + (inside.first - target), inside.count}, inside.first - window.first});
    }
  }
  std::ranges::sort(moves, {}, &Move::place);
  const auto meet = [](const Move& a, const Move& b) { return a.place + a.cells.count > b.place; };
  if (std::ranges::adjacent_find(moves, meet) != moves.end()) return std::nullopt;
  return moves;
}

}  // namespace binfleet
