// Walks the cells of tiles along the last axis of a projection.
#ifndef BINFLEET_KERNELS_CPU_LINES_H_
#define BINFLEET_KERNELS_CPU_LINES_H_

#include <algorithm>
#include <array>
#include <span>

#include "core/limits.h"
#include "kernels/cpu/tile_table.h"
#include "kernels/projecting.h"

namespace binfleet::cpu {

// Neighbouring cells that differ only in their bin on the last axis.
struct Line {
  const Word* words;
  uint64_t bin;
  uint64_t end;
  uint64_t target;  // What the block and the other axes give.
  double factor;    // Likewise.
};

// Calls `visit` with each line of one tile that the block and the other axes keep. It divides to
// find the first cell's bins, and counts on from there.
template <typename Visitor>
void ForEachLine(std::span<const AxisMap> axes, const Projection& blocks, const CellMap& map,
                 Run cells, const Visitor& visit) {
  const Word* from = map.Find(cells.first);
  if (from == nullptr) return;
  const std::span<const AxisMap> outer = axes.first(axes.size() - 1);
  const uint64_t extent = axes.back().extent;
  std::array<uint64_t, kMaxAxes> bins = {};
  uint64_t first = cells.first % extent;
  uint64_t block = cells.first / extent;
  for (size_t axis = outer.size(); axis-- > 0;) {
    bins[axis] = block % outer[axis].extent;
    block /= outer[axis].extent;
  }
  // What the block and the axes before each give.
  std::array<uint64_t, kMaxAxes> targets = {};
  std::array<double, kMaxAxes> factors = {};
  size_t axis = 0;  // The first whose bin has changed.
  for (uint64_t left = cells.count; left > 0 && block < blocks.bases.size(); first = 0) {
    targets[0] = blocks.bases[block];
    factors[0] = blocks.block_factors.empty() ? 1 : blocks.block_factors[block];
    for (; axis < outer.size(); ++axis) {
      const Segment* segment =
          FindSegment(outer[axis].bins.data(), outer[axis].bins.size(), bins[axis]);
      const bool dropped = segment->to == kDropped || targets[axis] == kDropped;
      targets[axis + 1] =
          dropped ? kDropped : targets[axis] + MapBin(segment, 1, bins[axis]) * outer[axis].stride;
      factors[axis + 1] = factors[axis] * segment->factor;
    }
    const uint64_t count = std::min(left, extent - first);
    if (targets[axis] != kDropped)
      visit(Line{from, first, first + count, targets[axis], factors[axis]});
    from += count * map.cell_words;
    left -= count;
    while (axis > 0 && ++bins[axis - 1] == outer[axis - 1].extent) bins[--axis] = 0;
    if (axis == 0) {
      ++block;
    } else {
      --axis;
    }
  }
}

// Cuts a line where its target changes otherwise than by one stride. It calls `each` with the bins
// that have a target each, and `merged` with those that share one. Both get a Run of bins and the
// place of its first target in the window, which wraps round below the window.
template <typename Each, typename Merged>
void ForEachPiece(const Line& line, const BinMap& map, uint64_t stride, Run window,
                  const Each& each, const Merged& merged) {
  uint64_t bin = line.bin;
  for (auto next = std::ranges::upper_bound(map, bin, {}, &Segment::from);; ++next) {
    const Segment& segment = next[-1];
    const uint64_t end = next == map.end() ? line.end : std::min(line.end, next->from);
    if (segment.to != kDropped) {
      uint64_t place = line.target + MapBin(&segment, 1, bin) * stride - window.first;
      if (segment.merge == 1) {
        each(Run{bin, end - bin}, place);
      } else {
        // The first target has had `done` of its bins.
        uint64_t done = segment.merge == kAllBins ? 0 : (bin - segment.from) % segment.merge;
        for (; bin < end; place += stride, done = 0) {
          const uint64_t together = std::min(end - bin, segment.merge - done);
          if (place < window.count) merged(Run{bin, together}, place);
          bin += together;
        }
      }
    }
    if (end == line.end) return;
    bin = end;
  }
}

}  // namespace binfleet::cpu

#endif  // BINFLEET_KERNELS_CPU_LINES_H_
