// How a selection moves cells: the form in which backends take it.
#ifndef BINFLEET_CORE_PROJECTION_H_
#define BINFLEET_CORE_PROJECTION_H_

#include <cstdint>
#include <vector>

#include "core/batch.h"
#include "core/bin_map.h"

namespace binfleet {

// What becomes of one fixed axis. A bin adds MapBin(bin) * stride to its cell's target.
struct AxisMap {
  bool keeps_every_bin() const { return bins.size() == 1 && bins[0] == Segment{0, 0, 1}; }
  bool sums_every_bin() const { return bins.size() == 1 && bins[0] == Segment{0, 0, kAllBins}; }

  uint64_t extent = 1;  // In the source.
  uint64_t stride = 0;  // In the result; 0 if the result lacks the axis.
  BinMap bins = {{0, 0, stride == 0 ? kAllBins : 1}};
};

// Sends cell `block * cells_per_block + offset` to `bases[block]` plus what each axis adds. A cell
// is left out if one of its bins is dropped, or if its block's base is kDropped or missing.
struct Projection {
  uint64_t cells_per_block() const;

  // Whether every offset stays as it is.
  bool keeps_offsets() const;

  // Whether some cells are multiplied on their way.
  bool has_factors() const;

  // Whether no two cells have the same target.
  bool IsOneToOne() const;

  // This, and then `next`, which has an axis for each fixed axis of the result.
  // `next` has no factors for blocks, nor on `placed_axes`.
  Projection Then(const Projection& next) const;

  // A run of the result that contains the target of every cell in `cells`; it may be empty if none
  // has a target. This lets work on one window of a result skip most tiles.
  Run Bounds(Run cells) const;

  std::vector<AxisMap> axes;
  std::vector<uint64_t> bases;
  std::vector<double> block_factors = {};  // One for each base. Empty if all are 1.
  // Positions among the result's fixed axes of those that grew in the source, and have been
  // rebinned. Their bins are a part of the bases.
  std::vector<size_t> placed_axes = {};
};

// The cells that are in both.
Run Intersect(Run a, Run b);

}  // namespace binfleet

#endif  // BINFLEET_CORE_PROJECTION_H_
