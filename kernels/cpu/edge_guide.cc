#include "kernels/cpu/edge_guide.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <utility>

#include "kernels/cpu/tuning.h"

namespace binfleet::cpu {

std::optional<EdgeGuide> EdgeGuide::Create(const Binner& binner, size_t rows) {
  if (binner.rule != Binner::Rule::kEdges) return std::nullopt;
  const std::span edges(binner.edges, binner.bins + 1);
  const size_t slots = std::min(edges.size() * kSlotsPerEdge, kMaxSlots);
  if (edges.size() > kMaxSlots || rows < slots + edges.size()) return std::nullopt;

  // Only the outer edges can be infinite.
  const double low = edges[std::isinf(edges.front()) ? 1 : 0];
  const double high = edges[binner.bins - (std::isinf(edges.back()) ? 1 : 0)];
  EdgeGuide guide = {.low = low, .scale = static_cast<double>(slots) / (high - low)};
  if (!std::isfinite(guide.scale) || guide.scale <= 0) return std::nullopt;

  guide.before.resize(slots);
  const auto last = static_cast<double>(slots - 1);
  for (const double edge : edges) {
    ++guide.before[static_cast<size_t>(std::clamp((edge - low) * guide.scale, 0.0, last))];
  }
  guide.most_edges = std::ranges::max(guide.before);
  for (int64_t edge = -1; int64_t & count : guide.before) edge += std::exchange(count, edge);
  guide.edges.assign(edges.begin(), edges.end());
  guide.edges.resize(edges.size() + guide.most_edges, std::numeric_limits<double>::infinity());
  return guide;
}

}  // namespace binfleet::cpu
