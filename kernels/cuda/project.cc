#include "kernels/cuda/project.h"

#include <algorithm>
#include <vector>

#include "kernels/cuda/launch.h"
#include "kernels/cuda/strategy.h"
#include "kernels/projecting.h"

namespace binfleet::cuda {
namespace {

// Describes the axes to the view, and returns the segments that it then points to.
absl::StatusOr<DeviceArray<Segment>> UploadAxes(Context& context, std::span<const AxisMap> axes,
                                                ProjectionView& view) {
  std::vector<Segment> segments;
  for (const AxisMap& axis : axes) {
    const bool plain = axis.keeps_every_bin() || axis.sums_every_bin();
    view.axes[view.rank++] = {.extent = axis.extent,
                              .inverse = UINT64_MAX / axis.extent,
                              .stride = axis.sums_every_bin() ? 0 : axis.stride,
                              .segment_count = plain ? 0 : axis.bins.size()};
    if (!plain) segments.insert(segments.end(), axis.bins.begin(), axis.bins.end());
  }
  BF_ASSIGN_OR_RETURN(auto uploaded, context.Upload<Segment>(context.read_pool(), segments));
  const Segment* next = uploaded.get();
  for (AxisMapView& axis : std::span(view.axes, view.rank)) {
    axis.segments = next;
    next += axis.segment_count;
  }
  return uploaded;
}

absl::Status SumTiles(Context& context, const CellMap& source, Tiles tiles,
                      const Projection& projection, Run window, Word* out) {
  const Run hull = tiles.Hull();
  const uint64_t block_cells = projection.cells_per_block();
  const uint64_t first_block = hull.first / block_cells;
  const uint64_t end_block =
      std::min<uint64_t>((hull.first + hull.count - 1) / block_cells + 1, projection.bases.size());
  if (first_block >= end_block) return absl::OkStatus();
  const auto reached = std::span(projection.bases).subspan(first_block, end_block - first_block);

  BF_ASSIGN_OR_RETURN(const auto numbers, context.Upload(context.read_pool(), tiles.numbers));
  BF_ASSIGN_OR_RETURN(const auto bases, context.Upload(context.read_pool(), reached));
  ProjectionView view = {.source = source,
                         .tiles = numbers.get(),
                         .cells = tiles.numbers.size() << tiles.shift,
                         .bases = bases.get(),
                         .first_block = first_block,
                         .blocks = reached.size(),
                         .first = window.first,
                         .count = window.count};
  BF_ASSIGN_OR_RETURN(const auto segments, UploadAxes(context, JoinAxes(projection.axes), view));
  BF_ASSIGN_OR_RETURN(const auto totals, context.read_pool().AllocateZeros<Word>(
                                             window.count * TotalWords(source.storage)));
  const PrivateCopies copies = PlanCopies(
      context.gpu(),
      {.storage = source.storage, .cells = window, .entries = view.cells, .totals = true});
  return BF_CUDA_STATUS(LaunchProject(context.gpu(), view, copies, totals.get(), out));
}

}  // namespace

absl::Status ProjectTiles(Context& context, const CellMap& source, std::span<const uint64_t> tiles,
                          const Projection& projection, Run window, Word* out) {
  if (tiles.empty() || window.count == 0) return absl::OkStatus();
  const auto moves = PlanMoves(projection, window, {tiles, source.tile_shift});
  if (!moves) return SumTiles(context, source, {tiles, source.tile_shift}, projection, window, out);
  if (moves->empty()) return absl::OkStatus();
  BF_ASSIGN_OR_RETURN(const auto uploaded, context.Upload<Move>(context.read_pool(), *moves));
  return BF_CUDA_STATUS(LaunchMove(context.gpu(), source, uploaded.get(), moves->size(), out));
}

}  // namespace binfleet::cuda
