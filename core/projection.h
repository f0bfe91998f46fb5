// Summing a histogram over some of its axes.
#ifndef BINFLEET_CORE_PROJECTION_H_
#define BINFLEET_CORE_PROJECTION_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/batch.h"
#include "core/layout.h"

namespace binfleet {

// What becomes of one fixed axis.
struct AxisMap {
  uint64_t extent;  // In the source.
  uint64_t stride;  // In the result; 0 if the axis is summed away.
};

// The offset in the result's block of an offset in the source's.
BF_HOST_DEVICE inline uint64_t ProjectOffset(const AxisMap* axes, size_t rank, uint64_t offset) {
  uint64_t target = 0;
  while (rank-- > 0) {
    target += offset % axes[rank].extent * axes[rank].stride;
    offset /= axes[rank].extent;
  }
  return target;
}

// Sends cell `block * cells_per_block + offset` to `bases[block] + ProjectOffset(offset)`. Blocks
// whose base is kDropped, or that have none, are left out.
struct Projection {
  // A run of the result that holds the target of every cell in `cells`, so that work on one piece
  // of a large result can pass over most tiles.
  Run Bounds(Run cells) const;

  uint64_t cells_per_block() const;

  std::vector<AxisMap> axes;
  std::vector<uint64_t> bases;
};

// The cells of a histogram at one moment, as far as labels go.
struct Shape {
  std::shared_ptr<const Layout> layout;  // Its growing axes list their present labels.
  std::vector<BlockLabels> blocks;       // One with no labels if no axis grows.
};

struct ProjectionPlan {
  Shape result;
  Projection projection;  // With a base for each of the source's blocks.
};

// Plans to keep the axes at positions `keep`, and to sum the others, flow bins included. The kept
// axes stay in the source's order, which is what makes Bounds tight.
absl::StatusOr<ProjectionPlan> PlanProjection(const Shape& source, std::span<const size_t> keep);

}  // namespace binfleet

#endif  // BINFLEET_CORE_PROJECTION_H_
