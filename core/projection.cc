#include "core/projection.h"

#include <algorithm>
#include <span>
#include <utility>

namespace binfleet {
namespace {

// The lowest and the highest target of the offsets from `first` to `last`, as MapBounds has them.
std::pair<uint64_t, uint64_t> OffsetBounds(std::span<const AxisMap> axes, uint64_t cells,
                                           uint64_t first, uint64_t last) {
  uint64_t low = 0;
  uint64_t high = 0;
  bool wraps = false;  // Once an axis has moved, the later ones may take any bin.
  for (const AxisMap& axis : axes) {
    cells /= axis.extent;
    const uint64_t from = wraps ? 0 : first / cells % axis.extent;
    const uint64_t to = wraps ? axis.extent - 1 : last / cells % axis.extent;
    const auto [lowest, highest] = MapBounds(axis.bins, from, to);
    if (lowest == kDropped) return {kDropped, 0};
    low += lowest * axis.stride;
    high += highest * axis.stride;
    wraps = wraps || from != to;
  }
  return {low, high};
}

// The target of a base, which has bins on the axes at `positions` alone.
uint64_t MoveBase(const Projection& projection, std::span<const size_t> positions, uint64_t base) {
  uint64_t offset = 0;
  for (size_t position = projection.axes.size(); position-- > 0;) {
    const AxisMap& axis = projection.axes[position];
    if (std::ranges::count(positions, position) > 0) {
      const uint64_t bin = MapBin(axis.bins.data(), axis.bins.size(), base % axis.extent);
      if (bin == kDropped) return kDropped;
      offset += bin * axis.stride;
    }
    base /= axis.extent;
  }
  return projection.bases[base] == kDropped ? kDropped : projection.bases[base] + offset;
}

}  // namespace

uint64_t Projection::cells_per_block() const {
  uint64_t cells = 1;
  for (const AxisMap& axis : axes) cells *= axis.extent;
  return cells;
}

bool Projection::keeps_offsets() const {
  uint64_t stride = cells_per_block();
  return std::ranges::all_of(axes, [&stride](const AxisMap& axis) {
    stride /= axis.extent;
    return axis.stride == stride && axis.keeps_every_bin();
  });
}

bool Projection::has_factors() const {
  return !block_factors.empty() || std::ranges::any_of(axes, HasFactors, &AxisMap::bins);
}

bool Projection::IsOneToOne() const {
  std::vector<uint64_t> kept = bases;
  std::erase(kept, kDropped);
  std::ranges::sort(kept);
  const auto one_to_one = [](const AxisMap& axis) {
    return binfleet::IsOneToOne(axis.bins, axis.extent);
  };
  return std::ranges::adjacent_find(kept) == kept.end() && std::ranges::all_of(axes, one_to_one);
}

Projection Projection::Then(const Projection& next) const {
  Projection both = *this;
  both.placed_axes.clear();
  size_t position = 0;
  for (AxisMap& axis : both.axes) {
    if (axis.stride == 0) continue;
    while (std::ranges::count(placed_axes, position) > 0) ++position;
    const AxisMap& second = next.axes[position++];
    axis = {axis.extent, second.stride, Compose(axis.bins, axis.extent, second.bins)};
  }
  for (uint64_t& base : both.bases) {
    if (base != kDropped) base = MoveBase(next, placed_axes, base);
  }
  return both;
}

Run Intersect(Run a, Run b) {
  const uint64_t first = std::max(a.first, b.first);
  const uint64_t end = std::min(a.first + a.count, b.first + b.count);
  return {first, first < end ? end - first : 0};
}

Run Projection::Bounds(Run cells) const {
  if (cells.count == 0) return {0, 0};
  const uint64_t block_cells = cells_per_block();
  const bool copies = keeps_offsets();
  const uint64_t end = cells.first + cells.count;
  uint64_t low = kDropped;
  uint64_t high = 0;
  for (uint64_t block = cells.first / block_cells;
       block < bases.size() && block * block_cells < end; ++block) {
    if (bases[block] == kDropped) continue;
    const uint64_t start = block * block_cells;
    const uint64_t first = std::max(cells.first, start) - start;
    const uint64_t last = std::min(end - start, block_cells) - 1;
    const auto [from, to] =
        copies ? std::pair(first, last) : OffsetBounds(axes, block_cells, first, last);
    if (from == kDropped) continue;
    low = std::min(low, bases[block] + from);
    high = std::max(high, bases[block] + to);
  }
  return low == kDropped ? Run{0, 0} : Run{low, high - low + 1};
}

}  // namespace binfleet
