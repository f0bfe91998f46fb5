#include "core/projection.h"

#include <algorithm>
#include <utility>

#include "core/limits.h"
#include "core/numbering.h"
#include "core/status.h"

namespace binfleet {
namespace {

// The lowest and the highest target of the offsets from `first` to `last`.
std::pair<uint64_t, uint64_t> OffsetBounds(std::span<const AxisMap> axes, uint64_t cells,
                                           uint64_t first, uint64_t last) {
  uint64_t low = 0;
  uint64_t high = 0;
  bool wraps = false;  // Once an axis has moved, the later ones may take any bin.
  for (const AxisMap& axis : axes) {
    cells /= axis.extent;
    const uint64_t from = wraps ? 0 : first / cells % axis.extent;
    const uint64_t to = wraps ? axis.extent - 1 : last / cells % axis.extent;
    low += from * axis.stride;
    high += to * axis.stride;
    wraps = wraps || from != to;
  }
  return {low, high};
}

}  // namespace

uint64_t Projection::cells_per_block() const {
  uint64_t cells = 1;
  for (const AxisMap& axis : axes) cells *= axis.extent;
  return cells;
}

Run Projection::Bounds(Run cells) const {
  const uint64_t block_cells = cells_per_block();
  const uint64_t end = cells.first + cells.count;
  uint64_t low = kDropped;
  uint64_t high = 0;
  for (uint64_t block = cells.first / block_cells;
       block < bases.size() && block * block_cells < end; ++block) {
    if (bases[block] == kDropped) continue;
    const uint64_t start = block * block_cells;
    const auto [from, to] = OffsetBounds(axes, block_cells, std::max(cells.first, start) - start,
                                         std::min(end - start, block_cells) - 1);
    low = std::min(low, bases[block] + from);
    high = std::max(high, bases[block] + to);
  }
  return low == kDropped ? Run{0, 0} : Run{low, high - low + 1};
}

absl::StatusOr<ProjectionPlan> PlanProjection(const Shape& source, std::span<const size_t> keep) {
  const Layout& layout = *source.layout;
  BF_RETURN_IF_ERROR(layout.CheckAxes(keep));
  std::vector<bool> kept(layout.axes().size());
  for (const size_t axis : keep) kept[axis] = true;
  Spec spec = {.storage = layout.storage(), .metadata = layout.spec().metadata};
  for (size_t axis = 0; axis < kept.size(); ++axis) {
    if (kept[axis]) spec.axes.push_back(layout.axes()[axis]);
  }
  ProjectionPlan plan;
  BF_ASSIGN_OR_RETURN(plan.result.layout, Layout::Create(std::move(spec)));
  const Layout& result = *plan.result.layout;

  size_t next = 0;
  for (const size_t axis : layout.fixed_axes()) {
    plan.projection.axes.push_back(
        {layout.axes()[axis].extent(), kept[axis] ? result.binners()[next++].stride : 0});
  }
  Numbering<BlockLabels> blocks;
  if (!result.grows()) blocks.Number({});
  for (const BlockLabels& labels : source.blocks) {
    BlockLabels remaining;
    for (size_t i = 0; i < labels.size(); ++i) {
      if (kept[layout.growing_axes()[i]]) remaining.push_back(labels[i]);
    }
    plan.projection.bases.push_back(blocks.Number(remaining) * result.cells_per_block());
  }
  plan.result.blocks = blocks.keys();
  if (blocks.size() * result.cells_per_block() > kMaxProjectedCells) {
    return Invalid("the projection has ", blocks.size() * result.cells_per_block(),
                   " cells; the limit is ", kMaxProjectedCells);
  }
  return plan;
}

}  // namespace binfleet
