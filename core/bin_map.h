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

  bool operator==(const Segment&) const = default;
};

// Where the bins of an axis go: ascending segments, the first from bin 0. Its size follows the
// selection and not the axis, which may have billions of bins.
using BinMap = std::vector<Segment>;

// Returns the target, or kDropped.
BF_HOST_DEVICE inline uint64_t MapBin(const Segment* segments, size_t count, uint64_t bin) {
  for (; count > 1; count -= count / 2) {
    if (bin >= segments[count / 2].from) segments += count / 2;
  }
  if (segments->to == kDropped || segments->merge == kAllBins) return segments->to;
  return segments->to + (bin - segments->from) / segments->merge;
}

// `first`, on an axis of `extent` bins, and then `second`.
BinMap Compose(const BinMap& first, uint64_t extent, const BinMap& second);

// The lowest and highest target of bins `low` to `high`. The lowest is kDropped if there is none.
std::pair<uint64_t, uint64_t> MapBounds(const BinMap& map, uint64_t low, uint64_t high);

}  // namespace binfleet

#endif  // BINFLEET_CORE_BIN_MAP_H_
