#ifndef BINFLEET_CORE_BIN_MAP_H_
#define BINFLEET_CORE_BIN_MAP_H_

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "core/portable.h"

namespace binfleet {

// More bins than any axis has.
inline constexpr uint64_t kAllBins = uint64_t{1} << 62;

// Bins from `from` up to the next segment go, `merge` at a time, to the bins from `to` on.
struct Segment {
  uint64_t from;
  uint64_t to;         // Or kDropped.
  uint64_t merge = 1;  // kAllBins sends them all to one.
  double factor = 1;   // Multiplies their values.

  bool operator==(const Segment&) const = default;
};

// A sparse linear map along an axis: ascending segments, the first from bin 0. Slices, rebinning,
// groups, scales and dot products are all such maps. Its size follows the selection and not the
// axis, which may have billions of bins.
using BinMap = std::vector<Segment>;

BF_HOST_DEVICE inline const Segment* FindSegment(const Segment* segments, size_t count,
                                                 uint64_t bin) {
  for (; count > 1; count -= count / 2) {
    if (bin >= segments[count / 2].from) segments += count / 2;
  }
  return segments;
}

// Returns the target, or kDropped.
BF_HOST_DEVICE inline uint64_t MapBin(const Segment* segments, size_t count, uint64_t bin) {
  const Segment& segment = *FindSegment(segments, count, bin);
  if (segment.to == kDropped || segment.merge == kAllBins) return segment.to;
  const uint64_t distance = bin - segment.from;
  return segment.to + (segment.merge == 1 ? distance : distance / segment.merge);
}

inline Segment AllTo(uint64_t from, uint64_t to) { return {from, to, kAllBins}; }

// Starts a segment, in place of one that would be left with no bins.
inline void BeginSegment(Segment segment, BinMap& map) {
  if (!map.empty() && map.back().from == segment.from) map.pop_back();
  map.push_back(segment);
}

bool HasFactors(const BinMap& map);

// The same targets, in as few segments as they need once every factor is 1.
BinMap WithoutFactors(const BinMap& map);

// Whether no two of the `extent` bins have the same target.
bool IsOneToOne(const BinMap& map, uint64_t extent);

// `first`, on an axis of `extent` bins, and then `second`.
BinMap Compose(const BinMap& first, uint64_t extent, const BinMap& second);

// The lowest and highest target of bins `low` to `high`. The lowest is kDropped if there is none.
std::pair<uint64_t, uint64_t> MapBounds(const BinMap& map, uint64_t low, uint64_t high);

}  // namespace binfleet

#endif  // BINFLEET_CORE_BIN_MAP_H_
