#include "kernels/cuda/project.h"

#include <algorithm>
#include <vector>

#include "absl/functional/function_ref.h"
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

// Calls `launch` with a view of the tiles, and then with one of each list. Their arrays are on the
// device.
absl::Status ForEachView(Context& context, const CellMap& map, SourceCells source,
                         const Projection& projection, Run window,
                         absl::FunctionRef<absl::Status(ProjectionView&)> launch) {
  const uint64_t block_cells = projection.cells_per_block();
  uint64_t first_block = UINT64_MAX;
  uint64_t end_block = 0;
  const auto cover = [&](Run cells) {
    first_block = std::min(first_block, cells.first / block_cells);
    end_block = std::max(end_block, (cells.first + cells.count - 1) / block_cells + 1);
  };
  if (!source.tiles.empty()) cover(Tiles{source.tiles, map.tile_shift}.Hull());
  for (const CellList& list : source.lists) cover(list.bounds);
  end_block = std::min<uint64_t>(end_block, projection.bases.size());
  if (first_block >= end_block) return absl::OkStatus();
  const auto reached = std::span(projection.bases).subspan(first_block, end_block - first_block);

  BF_ASSIGN_OR_RETURN(const auto numbers, context.Upload(context.read_pool(), source.tiles));
  BF_ASSIGN_OR_RETURN(const auto bases, context.Upload(context.read_pool(), reached));
  ProjectionView view = {.source = map,
                         .tiles = numbers.get(),
                         .cells = source.tiles.size() << map.tile_shift,
                         .bases = bases.get(),
                         .first_block = first_block,
                         .blocks = reached.size(),
                         .first = window.first,
                         .count = window.count};
  BF_ASSIGN_OR_RETURN(const auto segments, UploadAxes(context, JoinAxes(projection.axes), view));
  DeviceArray<double> factors;
  if (!projection.block_factors.empty()) {
    BF_ASSIGN_OR_RETURN(
        factors,
        context.Upload(context.read_pool(),
                       std::span(projection.block_factors).subspan(first_block, reached.size())));
    view.block_factors = factors.get();
  }
  if (view.cells > 0) BF_RETURN_IF_ERROR(launch(view));
  view.tiles = nullptr;
  for (const CellList& list : source.lists) {
    view.list = ViewList(list, map.cell_words);
    view.cells = list.count;
    BF_RETURN_IF_ERROR(launch(view));
  }
  return absl::OkStatus();
}

absl::Status SumCells(Context& context, const CellMap& map, SourceCells source,
                      const Projection& projection, Run window, Word* out) {
  BF_ASSIGN_OR_RETURN(const auto totals, context.read_pool().AllocateZeros<Word>(
                                             window.count * TotalWords(map.storage)));
  const auto launch = [&](const ProjectionView& view) {
    const PrivateCopies copies = PlanCopies(
        context.gpu(),
        {.storage = map.storage, .cells = window, .entries = view.cells, .totals = true});
    return BF_CUDA_STATUS(LaunchProject(context.gpu(), view, copies, totals.get()));
  };
  BF_RETURN_IF_ERROR(ForEachView(context, map, source, projection, window, launch));
  return BF_CUDA_STATUS(
      LaunchWriteTotals(context.gpu(), totals.get(), {map.storage, out, window.count}));
}

}  // namespace

absl::Status ProjectCells(Context& context, const CellMap& map, SourceCells source,
                          const Projection& projection, Run window, Word* out) {
  if ((source.tiles.empty() && source.lists.empty()) || window.count == 0) return absl::OkStatus();
  std::optional<std::vector<Move>> moves;
  if (source.lists.empty()) moves = PlanMoves(projection, window, {source.tiles, map.tile_shift});
  if (!moves) return SumCells(context, map, source, projection, window, out);
  if (moves->empty()) return absl::OkStatus();
  BF_ASSIGN_OR_RETURN(const auto uploaded, context.Upload<Move>(context.read_pool(), *moves));
  return BF_CUDA_STATUS(LaunchMove(context.gpu(), map, uploaded.get(), moves->size(), out));
}

absl::Status AddScaledCells(Context& context, const CellMap& map, SourceCells source,
                            const ScaledProjection& scaled, Word* into) {
  if (scaled.window.count == 0) return absl::OkStatus();
  const auto launch = [&](ProjectionView& view) {
    view.factors = scaled.factors;
    // A ScaledTotal is no larger than a Total of this storage.
    const Storage storage = scaled.reduction == Reduction::kSum && HasSquares(map.storage)
                                ? Storage::kWeight
                                : Storage::kDouble;
    const PrivateCopies copies = PlanCopies(
        context.gpu(),
        {.storage = storage, .cells = scaled.window, .entries = view.cells, .totals = true});
    return BF_CUDA_STATUS(LaunchAddProjection(context.gpu(), view, scaled.reduction, copies, into));
  };
  return ForEachView(context, map, source, scaled.projection, scaled.window, launch);
}

}  // namespace binfleet::cuda
