#ifndef BINFLEET_KERNELS_SPARSE_CELL_MAPPER_H_
#define BINFLEET_KERNELS_SPARSE_CELL_MAPPER_H_

#include <cstdint>
#include <vector>

#include "core/column.h"
#include "core/projection.h"
#include "kernels/projecting.h"

namespace binfleet {

// Follows single cells through a projection, on the host. The projection must outlive it.
class CellMapper {
 public:
  explicit CellMapper(const Projection& projection)
      : projection_(projection), axes_(JoinAxes(projection.axes)) {}

  // Returns the cell's target, or kDropped. Its factors are multiplied into `factor`.
  uint64_t Target(uint64_t cell, double& factor) const {
    uint64_t target = 0;
    for (auto axis = axes_.rbegin(); axis != axes_.rend(); ++axis) {
      const uint64_t bin = cell % axis->extent;
      cell /= axis->extent;
      const Segment* segment = FindSegment(axis->bins.data(), axis->bins.size(), bin);
      if (segment->to == kDropped) return kDropped;
      factor *= segment->factor;
      target += MapBin(segment, 1, bin) * axis->stride;
    }
    if (cell >= projection_.bases.size() || projection_.bases[cell] == kDropped) return kDropped;
    if (!projection_.block_factors.empty()) factor *= projection_.block_factors[cell];
    return projection_.bases[cell] + target;
  }

 private:
  const Projection& projection_;
  const std::vector<AxisMap> axes_;
};

}  // namespace binfleet

#endif  // BINFLEET_KERNELS_SPARSE_CELL_MAPPER_H_
