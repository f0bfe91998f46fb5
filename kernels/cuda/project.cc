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

// Calls `launch` with a view whose arrays are on the device, unless no tile is in a block.
absl::Status WithView(Context& context, const CellMap& source, Tiles tiles,
                      const Projection& projection, Run window,
                      absl::FunctionRef<absl::Status(ProjectionView&)> launch) {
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
  DeviceArray<double> factors;
  if (!projection.block_factors.empty()) {
    BF_ASSIGN_OR_RETURN(
        factors,
        context.Upload(context.read_pool(),
                       std::span(projection.block_factors).subspan(first_block, reached.size())));
    view.block_factors = factors.get();
  }
  return launch(view);
}

absl::Status SumTiles(Context& context, const ProjectionView& view, Word* out) {
  const CellMap& source = view.source;
  const Run window = {view.first, view.count};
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
  if (!moves) {
    return WithView(context, source, {tiles, source.tile_shift}, projection, window,
                    [&](const ProjectionView& view) { return SumTiles(context, view, out); });
  }
  if (moves->empty()) return absl::OkStatus();
  BF_ASSIGN_OR_RETURN(const auto uploaded, context.Upload<Move>(context.read_pool(), *moves));
  return BF_CUDA_STATUS(LaunchMove(context.gpu(), source, uploaded.get(), moves->size(), out));
}

absl::Status AddScaledTiles(Context& context, const CellMap& source,
                            std::span<const uint64_t> tiles, const ScaledProjection& scaled,
                            Word* into) {
  if (tiles.empty() || scaled.window.count == 0) return absl::OkStatus();
  const auto launch = [&](ProjectionView& view) {
    view.factors = scaled.factors;
    // A ScaledTotal is no larger than a Total of this storage.
    const Storage storage = scaled.reduction == Reduction::kSum && HasSquares(source.storage)
                                ? Storage::kWeight
                                : Storage::kDouble;
    const PrivateCopies copies = PlanCopies(
        context.gpu(),
        {.storage = storage, .cells = scaled.window, .entries = view.cells, .totals = true});
    return BF_CUDA_STATUS(LaunchAddProjection(context.gpu(), view, scaled.reduction, copies, into));
  };
  return WithView(context, source, {tiles, source.tile_shift}, scaled.projection, scaled.window,
                  launch);
}

}  // namespace binfleet::cuda
