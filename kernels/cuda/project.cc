#include "kernels/cuda/project.h"

#include <span>
#include <vector>

#include "kernels/cuda/launch.h"
#include "kernels/cuda/strategy.h"

namespace binfleet::cuda {
namespace {

// Each axis costs a division for each cell, so neighbours that move as one become one.
std::vector<AxisMap> MergeAxes(std::span<const AxisMap> axes) {
  std::vector<AxisMap> merged;
  for (const AxisMap& axis : axes) {
    if (!merged.empty() && merged.back().stride == axis.stride * axis.extent) {
      merged.back() = {merged.back().extent * axis.extent, axis.stride};
    } else {
      merged.push_back(axis);
    }
  }
  return merged;
}

// Appends those of the ascending `tiles` that may reach the window, settling many at a time.
void SelectTiles(const Projection& projection, Run window, int tile_shift,
                 std::span<const uint64_t> tiles, std::vector<uint64_t>& selected) {
  if (tiles.empty()) return;
  const Run bounds = projection.Bounds(
      {tiles.front() << tile_shift, (tiles.back() - tiles.front() + 1) << tile_shift});
  const uint64_t end = bounds.first + bounds.count;
  const uint64_t window_end = window.first + window.count;
  if (end <= window.first || bounds.first >= window_end) return;
  if (tiles.size() == 1 || (bounds.first >= window.first && end <= window_end)) {
    selected.insert(selected.end(), tiles.begin(), tiles.end());
    return;
  }
  SelectTiles(projection, window, tile_shift, tiles.first(tiles.size() / 2), selected);
  SelectTiles(projection, window, tile_shift, tiles.subspan(tiles.size() / 2), selected);
}

}  // namespace

absl::Status ProjectTiles(Context& context, TileTable& table, const Projection& projection,
                          Run window, Word* out) {
  const CellMap& source = table.map();
  std::vector<uint64_t> selected;
  SelectTiles(projection, window, source.tile_shift, table.SortedTiles(), selected);
  if (selected.empty()) return absl::OkStatus();

  const std::vector<AxisMap> merged = MergeAxes(projection.axes);
  BF_ASSIGN_OR_RETURN(const auto tiles, context.Upload<uint64_t>(selected));
  BF_ASSIGN_OR_RETURN(const auto axes, context.Upload<AxisMap>(merged));
  BF_ASSIGN_OR_RETURN(const auto bases, context.Upload<uint64_t>(projection.bases));
  const ProjectionView view = {.end = selected.size() << source.tile_shift,
                               .source = source,
                               .tiles = tiles.get(),
                               .axes = axes.get(),
                               .rank = merged.size(),
                               .bases = bases.get(),
                               .blocks = projection.bases.size(),
                               .cells_per_block = projection.cells_per_block(),
                               .first = window.first,
                               .count = window.count};
  const PrivateCopies copies = PlanCopies(context.gpu(), {source.storage, window, view.end});
  return BF_CUDA_STATUS(
      LaunchProject(context.gpu(), view, FlatMap(source.storage, out, window), copies));
}

}  // namespace binfleet::cuda
