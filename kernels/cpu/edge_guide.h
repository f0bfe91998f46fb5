#ifndef BINFLEET_KERNELS_CPU_EDGE_GUIDE_H_
#define BINFLEET_KERNELS_CPU_EDGE_GUIDE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/binner.h"

namespace binfleet::cpu {

// Shortens the search on a variable axis. It cuts the axis into equal slots, and a value is
// compared with the edges in its own slot alone. That is exact however the slot's number rounds,
// since edges get theirs by the same formula, which never falls as x rises:
//
//   slot = floor((x - low) * scale), held to the slots that there are; the last one for NaN
struct EdgeGuide {
  // Returns nullopt for other kinds of axis, and if `rows` values are too few to justify the table.
  static std::optional<EdgeGuide> Create(const Binner& binner, size_t rows);

  double low = 0;
  double scale = 0;
  int64_t most_edges = 0;       // In any one slot.
  std::vector<int64_t> before;  // For each slot, the last edge of the earlier ones, or -1.
  std::vector<double> edges;    // With `most_edges` infinities after them.
};

}  // namespace binfleet::cpu

#endif  // BINFLEET_KERNELS_CPU_EDGE_GUIDE_H_
