#ifndef BINFLEET_CORE_AXIS_VIEW_H_
#define BINFLEET_CORE_AXIS_VIEW_H_

#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/axis.h"
#include "core/bin_map.h"
#include "core/selection.h"

namespace binfleet {

// The result of applying a chain of indices to one axis: the remaining axis, and the map from the
// original bins to its bins.
class AxisView {
 public:
  explicit AxisView(Axis axis) : axis_(std::move(axis)), source_extent_(axis_.extent()) {}

  // core/plan.h gives the error codes.
  absl::Status Apply(const Slice& slice);
  absl::Status Apply(const Sum& sum);
  absl::Status Apply(const Pick& pick);
  absl::Status Apply(const Choose& choose);
  absl::Status Apply(const Match& match);
  // These three are in axis_view_maps.cc.
  absl::Status Apply(const Rebin& rebin);
  absl::Status Apply(const GroupLabels& group);
  absl::Status Apply(const ScaleBins& scale);

  // Gives a growing range the bins of one that has been united with it.
  void Widen(const Axis& united);

  // Adds the NaN bin to overflow, or drops it if there is none.
  void FoldNan();

  bool removed() const { return removed_; }
  const Axis& axis() const { return axis_; }
  const BinMap& bins() const { return bins_; }

 private:
  // These return indices: -1 is underflow and size() overflow. An index may be out of range.
  absl::StatusOr<int64_t> IndexOf(const Locator& locator) const;
  absl::StatusOr<int64_t> IndexOf(const Locator::Value& value) const;
  absl::StatusOr<int64_t> Bound(const std::optional<Locator>& locator, int64_t open) const;
  absl::StatusOr<std::pair<int64_t, int64_t>> Range(const std::optional<Locator>& start,
                                                    const std::optional<Locator>& stop) const;

  absl::StatusOr<Label> LabelOf(const Locator& locator) const;
  // The position on the axis of each new edge, for the inner bins [begin, end).
  absl::StatusOr<std::vector<int64_t>> FindEdges(const Rebin& rebin, int64_t begin,
                                                 int64_t end) const;
  // The factor of each bin that has one.
  absl::StatusOr<std::map<uint64_t, double>> FindFactors(const ScaleBins& scale) const;
  uint64_t BinOf(int64_t index) const { return index + (axis_.underflow ? 1 : 0); }
  uint64_t EndOfOverflow() const;
  void Shrink(int64_t begin, int64_t end, int64_t rebin);
  void Remove(uint64_t begin, uint64_t end);
  // Gives the axis new labels. Bins that have no target are dropped.
  void MoveLabels(const std::map<uint64_t, uint64_t>& targets, std::vector<Label> labels);

  static absl::Status NoLabel(const Label& label);
  static absl::Status NoBins() { return absl::OutOfRangeError("the slice selects no bins"); }

  Axis axis_;
  uint64_t source_extent_;
  BinMap bins_ = {{0, 0, 1}};
  bool removed_ = false;
};

}  // namespace binfleet

#endif  // BINFLEET_CORE_AXIS_VIEW_H_
