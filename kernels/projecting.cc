#include "kernels/projecting.h"

#include <algorithm>
#include <numeric>

namespace binfleet {
namespace {

// Stretches are divided up to this many times over although all their targets lie in the window, to
// find those that a slice drops. Beyond that, the slice cuts finer than they do.
constexpr size_t kMaxDivisions = 256;

struct StretchSelector {
  Run BoundsOf(Run items) const { return projection.Bounds(cells_of(items)); }
  bool Reaches(Run bounds) const { return Intersect(bounds, window).count > 0; }

  void Select(Run items, Run bounds, size_t divisions) const {
    if (items.count == 1 || (divisions == 0 && Intersect(bounds, window).count == bounds.count)) {
      return accept(items);
    }
    const Run low = {items.first, items.count / 2};
    const Run high = {low.first + low.count, items.count - low.count};
    const Run low_bounds = BoundsOf(low);
    const Run high_bounds = BoundsOf(high);
    if (Reaches(low_bounds) && Reaches(high_bounds)) divisions /= 2;
    if (Reaches(low_bounds)) Select(low, low_bounds, divisions);
    if (Reaches(high_bounds)) Select(high, high_bounds, divisions);
  }

  const Projection& projection;
  Run window;
  absl::FunctionRef<Run(Run)> cells_of;
  absl::FunctionRef<void(Run)> accept;
};

bool DropsBins(const AxisMap& axis) {
  return std::ranges::find(axis.bins, kDropped, &Segment::to) != axis.bins.end();
}

}  // namespace

void SelectStretches(const Projection& projection, Run window, size_t count,
                     absl::FunctionRef<Run(Run items)> cells_of,
                     absl::FunctionRef<void(Run items)> accept) {
  if (count == 0) return;
  const StretchSelector selector = {projection, window, cells_of, accept};
  const Run bounds = selector.BoundsOf({0, count});
  if (!selector.Reaches(bounds)) return;
  selector.Select({0, count}, bounds,
                  std::ranges::any_of(projection.axes, DropsBins) ? kMaxDivisions : 0);
}

std::vector<uint64_t> TilesOfRun(Run cells, int shift) {
  std::vector<uint64_t> tiles(cells.count >> shift);
  std::iota(tiles.begin(), tiles.end(), cells.first >> shift);
  return tiles;
}

std::vector<uint64_t> SelectTiles(const Projection& projection, Run window, Tiles tiles) {
  std::vector<uint64_t> selected;
  const auto part = [&tiles](Run items) { return tiles.numbers.subspan(items.first, items.count); };
  SelectStretches(
      projection, window, tiles.numbers.size(),
      [&](Run items) {
        return Tiles{part(items), tiles.shift}.Hull();
      },
      [&](Run items) { selected.insert(selected.end(), part(items).begin(), part(items).end()); });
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
