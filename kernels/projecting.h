// What every backend works out on the host before it projects. Lists of tiles are ascending.
#ifndef BINFLEET_KERNELS_PROJECTING_H_
#define BINFLEET_KERNELS_PROJECTING_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/projection.h"

namespace binfleet {

struct Tiles {
  Run CellsOf(uint64_t tile) const { return {tile << shift, uint64_t{1} << shift}; }

  // The shortest run that holds all their cells. There must be some.
  Run Hull() const {
    return {numbers.front() << shift, (numbers.back() - numbers.front() + 1) << shift};
  }

  std::span<const uint64_t> numbers;
  int shift = 0;
};

// The numbers of the tiles that make up a run.
std::vector<uint64_t> TilesOfRun(Run cells, int shift);

// Calls `accept`, in order, with those of `count` ascending stretches of cells that may reach the
// window, many at a time. `cells_of` gives the shortest run that holds some of them.
void SelectStretches(const Projection& projection, Run window, size_t count,
                     absl::FunctionRef<Run(Run items)> cells_of,
                     absl::FunctionRef<void(Run items)> accept);

// Those of `tiles` that may reach the window.
std::vector<uint64_t> SelectTiles(const Projection& projection, Run window, Tiles tiles);

// Joins neighbours that move as one axis, which saves divisions. Leaves at least one.
std::vector<AxisMap> JoinAxes(std::span<const AxisMap> axes);

// Cells of one tile that go, as they are, to the cells of the window from its number `place` on.
struct Move {
  Run cells;
  uint64_t place;
};

// The moves that make the window, if the projection keeps offsets and no two cells meet there.
std::optional<std::vector<Move>> PlanMoves(const Projection& projection, Run window, Tiles tiles);

}  // namespace binfleet

#endif  // BINFLEET_KERNELS_PROJECTING_H_
