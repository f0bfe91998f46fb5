#include "core/bin_map.h"

#include <algorithm>

namespace binfleet {
namespace {

uint64_t Target(const Segment& segment, uint64_t bin) { return MapBin(&segment, 1, bin); }

// Calls visit(segment, first bin, last bin) for the parts of the segments in bins `low` to `high`.
template <typename Visitor>
void ForEachPart(const BinMap& map, uint64_t low, uint64_t high, const Visitor& visit) {
  for (auto segment = std::ranges::upper_bound(map, low, {}, &Segment::from) - 1;
       segment != map.end() && segment->from <= high; ++segment) {
    const uint64_t end = segment + 1 == map.end() ? kAllBins : (segment + 1)->from;
    visit(*segment, std::max(low, segment->from), std::min(high, end - 1));
  }
}

// Appends the segment, unless the last one already covers it.
void Append(Segment segment, BinMap& map) {
  if (segment.to == kDropped) segment = {segment.from, kDropped, kAllBins};
  const bool simple = segment.merge == 1 || segment.merge == kAllBins;
  if (map.empty() || !simple || map.back().merge != segment.merge ||
      map.back().factor != segment.factor || Target(map.back(), segment.from) != segment.to) {
    map.push_back(segment);
  }
}

}  // namespace

bool HasFactors(const BinMap& map) {
  return std::ranges::any_of(map, [](const Segment& segment) { return segment.factor != 1; });
}

BinMap WithoutFactors(const BinMap& map) {
  BinMap plain;
  for (const Segment& segment : map) Append({segment.from, segment.to, segment.merge}, plain);
  return plain;
}

bool IsOneToOne(const BinMap& map, uint64_t extent) {
  if (extent == 0) return true;
  bool merges = false;
  std::vector<std::pair<uint64_t, uint64_t>> targets;
  ForEachPart(map, 0, extent - 1, [&](const Segment& segment, uint64_t first, uint64_t last) {
    if (segment.to == kDropped) return;
    merges = merges || (segment.merge > 1 && last > first);
    targets.emplace_back(Target(segment, first), Target(segment, last));
  });
  std::ranges::sort(targets);
  const auto meet = [](const auto& a, const auto& b) { return a.second >= b.first; };
  return !merges && std::ranges::adjacent_find(targets, meet) == targets.end();
}

BinMap Compose(const BinMap& first, uint64_t extent, const BinMap& second) {
  BinMap both;
  if (extent == 0) return {{0, kDropped, kAllBins}};
  ForEachPart(first, 0, extent - 1, [&](const Segment& inner, uint64_t low, uint64_t high) {
    if (inner.to == kDropped) return Append(inner, both);
    const auto append = [&](const Segment& outer, uint64_t bin, uint64_t last) {
      const auto source = [&inner](uint64_t of) {
        return inner.from + (of - inner.to) * inner.merge;
      };
      const double factor = inner.factor * outer.factor;
      if (const uint64_t done = (bin - outer.from) % outer.merge; done != 0) {
        // An earlier segment has begun this target.
        Append({source(bin), Target(outer, bin), kAllBins, factor}, both);
        bin += outer.merge - done;
        if (bin > last) return;
      }
      const bool whole = inner.merge >= kAllBins / outer.merge;
      Append(
          {source(bin), Target(outer, bin), whole ? kAllBins : inner.merge * outer.merge, factor},
          both);
    };
    ForEachPart(second, Target(inner, low), Target(inner, high), append);
  });
  return both;
}

std::pair<uint64_t, uint64_t> MapBounds(const BinMap& map, uint64_t low, uint64_t high) {
  std::pair<uint64_t, uint64_t> bounds = {kDropped, 0};
  ForEachPart(map, low, high, [&bounds](const Segment& segment, uint64_t first, uint64_t last) {
    if (segment.to == kDropped) return;
    bounds = {std::min(bounds.first, Target(segment, first)),
              std::max(bounds.second, Target(segment, last))};
  });
  return bounds;
}

}  // namespace binfleet
