#include "kernels/cpu/project.h"

#include <algorithm>
#include <array>
#include <vector>

#include "core/limits.h"
#include "kernels/cpu/accumulate.h"
#include "kernels/cpu/private_copies.h"

namespace binfleet::cpu {
namespace {

struct Tile {
  Run cells;
  Run targets;  // Holds the target of each of its cells.
};

// Cells of the result, and the memory for them.
struct Window {
  Run cells;
  Word* words;
};

bool Overlap(Run a, Run b) {
  return std::max(a.first, b.first) < std::min(a.first + a.count, b.first + b.count);
}

// Joins neighbours that move as one axis, for longer inner loops. Leaves at least one.
std::vector<AxisMap> JoinAxes(std::span<const AxisMap> axes) {
  std::vector<AxisMap> joined = {{.extent = 1, .stride = 0}};
  for (const AxisMap& axis : axes) {
    AxisMap& last = joined.back();
    if (last.extent == 1 || last.stride == axis.extent * axis.stride) {
      last = {.extent = last.extent * axis.extent, .stride = axis.stride};
    } else if (axis.extent > 1) {
      joined.push_back(axis);
    }
  }
  return joined;
}

// Adds `count` cells to those of target, target + stride, ... that are in the window.
template <Storage kStorage>
void AddLine(const Word* from, uint64_t count, uint64_t target, uint64_t stride, Window window) {
  constexpr size_t kWords = CellWords(kStorage);
  uint64_t place = target - window.cells.first;  // Wraps round below the window.
  if (stride == 0) {
    if (place >= window.cells.count) return;
    std::array<Word, kWords> sum = {};
    for (uint64_t i = 0; i < count; ++i) AddCell(kStorage, sum.data(), from + i * kWords);
    AddCell(kStorage, window.words + place * kWords, sum.data());
    return;
  }
  for (uint64_t i = 0; i < count; ++i, place += stride) {
    if (place >= window.cells.count) continue;
    AddCell(kStorage, window.words + place * kWords, from + i * kWords);
  }
}

class Projector {
 public:
  Projector(const CellMap& map, const Projection& projection)
      : map_(map), bases_(projection.bases), axes_(JoinAxes(projection.axes)) {}

  void AddTiles(std::span<const Tile> tiles, Window window) const {
    VisitStorage(map_.storage, [&]<Storage kStorage>() {
      for (const Tile& tile : tiles) {
        if (Overlap(tile.targets, window.cells)) AddTile<kStorage>(tile.cells, window);
      }
    });
  }

 private:
  // Divides to find the first cell's bins, and counts on from there, line by line.
  template <Storage kStorage>
  void AddTile(Run cells, Window window) const {
    std::array<uint64_t, kMaxAxes> bins = {};
    uint64_t block = cells.first;
    for (size_t axis = axes_.size(); axis-- > 0;) {
      bins[axis] = block % axes_[axis].extent;
      block /= axes_[axis].extent;
    }
    const size_t inner = axes_.size() - 1;
    const Word* from = map_.Find(cells.first);
    for (uint64_t left = cells.count; left > 0 && block < bases_.size();) {
      const uint64_t count = std::min(left, axes_[inner].extent - bins[inner]);
      if (bases_[block] != kDropped) {
        uint64_t target = bases_[block];
        for (size_t axis = 0; axis <= inner; ++axis) target += bins[axis] * axes_[axis].stride;
        AddLine<kStorage>(from, count, target, axes_[inner].stride, window);
      }
      from += count * CellWords(kStorage);
      left -= count;
      bins[inner] = 0;
      size_t axis = inner;
      while (axis > 0 && ++bins[axis - 1] == axes_[axis - 1].extent) bins[--axis] = 0;
      if (axis == 0) ++block;
    }
  }

  const CellMap& map_;
  const std::span<const uint64_t> bases_;
  const std::vector<AxisMap> axes_;
};

}  // namespace

void ProjectTiles(const TileTable& table, const Projection& projection, Run window,
                  std::span<Word> result, ThreadPool& pool) {
  const CellMap& map = table.map();
  std::vector<Tile> tiles;
  for (const uint64_t tile : table.Tiles()) {
    const Run cells = {tile << map.tile_shift, uint64_t{1} << map.tile_shift};
    const Run targets = projection.Bounds(cells);
    if (Overlap(targets, window)) tiles.push_back({cells, targets});
  }
  const Projector projector(map, projection);
  const size_t work = tiles.size() << map.tile_shift;
  const size_t threads = pool.ThreadsFor(work);
  // Threads share out the tiles if the window is small, and otherwise the window.
  if (SuitsPrivateCopies(map.storage, result, work, threads)) {
    SumPrivateCopies(pool, threads, map.storage, result, [&](size_t thread, std::span<Word> copy) {
      const Run part = PartOf({0, tiles.size()}, thread, threads);
      projector.AddTiles(std::span(tiles).subspan(part.first, part.count), {window, copy.data()});
    });
    return;
  }
  pool.ForEach(threads, [&](size_t thread) {
    const Run part = PartOf(window, thread, threads);
    projector.AddTiles(tiles, {part, result.data() + (part.first - window.first) * map.cell_words});
  });
}

}  // namespace binfleet::cpu
