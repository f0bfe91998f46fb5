// Random projections, and where they should send a cell.
#ifndef BINFLEET_TESTS_PROJECTIONS_H_
#define BINFLEET_TESTS_PROJECTIONS_H_

#include <algorithm>
#include <cstdint>
#include <random>
#include <vector>

#include "core/projection.h"

namespace binfleet {

// Segments that drop, sum, merge or keep their bins, with targets in any order. It sets `targets`
// to the extent of the result.
inline BinMap RandomBinMap(std::mt19937_64& engine, uint64_t extent, uint64_t& targets) {
  BinMap map;
  targets = 1;
  for (uint64_t from = 0; from < extent;) {
    const uint64_t count = std::min(extent - from, 1 + engine() % extent / (1 + engine() % 4));
    const uint64_t merges[] = {1, 1, 2 + engine() % 5, kAllBins};
    const uint64_t merge = merges[engine() % 4];
    const uint64_t to = engine() % 5 == 0 ? kDropped : engine() % (targets + 1);
    map.push_back({from, to, merge});
    if (to != kDropped) targets = std::max(targets, to + (count - 1) / merge + 1);
    from += count;
  }
  return map;
}

// Keeps, sums or maps each axis, and sends the blocks to two. It sets `cells` to the result's size.
inline Projection RandomProjection(std::mt19937_64& engine, const std::vector<uint64_t>& extents,
                                   size_t blocks, uint64_t& cells) {
  Projection projection;
  cells = 1;
  for (size_t i = extents.size(); i-- > 0;) {
    const uint64_t kind = engine() % 5;  // Sum all, keep all, sum some, and two that map.
    AxisMap axis = {extents[i], kind == 0 || kind == 2 ? 0 : cells};
    uint64_t targets = extents[i];
    if (kind >= 2) axis.bins = RandomBinMap(engine, extents[i], targets);
    if (axis.stride != 0) cells *= targets;
    projection.axes.insert(projection.axes.begin(), axis);
  }
  while (projection.bases.size() < blocks) {
    projection.bases.push_back(engine() % 5 == 0 ? kDropped : engine() % 2 * cells);
  }
  cells *= 2;
  return projection;
}

// The target of a bin, found in the plainest way.
inline uint64_t ExpectedBin(const BinMap& map, uint64_t bin) {
  const Segment* segment = &map.back();
  while (segment->from > bin) --segment;
  return segment->to == kDropped ? kDropped : segment->to + (bin - segment->from) / segment->merge;
}

// Likewise, the target of a cell.
inline uint64_t ExpectedTarget(const Projection& projection, uint64_t cell) {
  uint64_t target = 0;
  for (size_t i = projection.axes.size(); i-- > 0;) {
    const AxisMap& axis = projection.axes[i];
    const uint64_t bin = ExpectedBin(axis.bins, cell % axis.extent);
    if (bin == kDropped) return kDropped;
    target += bin * axis.stride;
    cell /= axis.extent;
  }
  if (cell >= projection.bases.size() || projection.bases[cell] == kDropped) return kDropped;
  return projection.bases[cell] + target;
}

}  // namespace binfleet

#endif  // BINFLEET_TESTS_PROJECTIONS_H_
