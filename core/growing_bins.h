// The labels of growing axes, and their bins. A bin of a growing regular or integer axis has a
// label as a category does, so no cell moves when the axis grows. binfleet.v1.Label has the rules.
#ifndef BINFLEET_CORE_GROWING_BINS_H_
#define BINFLEET_CORE_GROWING_BINS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "core/axis.h"
#include "core/bin_map.h"
#include "core/label.h"
#include "core/numbering.h"
#include "core/spec.h"

namespace binfleet {

// The flow bins of a growing regular axis.
inline constexpr int64_t kUnderflowLabel = INT64_MIN;
inline constexpr int64_t kOverflowLabel = INT64_MAX - 1;
inline constexpr int64_t kNanLabel = INT64_MAX;

// The label of the first inner bin of a regular or integer axis.
int64_t FirstLabel(const Axis& axis);

// For any growing axis. Underflow, if there is one, is bin 0.
Label BinLabel(const Axis& axis, uint64_t bin);

// The inverse of BinLabel.
class BinFinder {
 public:
  explicit BinFinder(const Axis& axis);

  std::optional<uint64_t> Find(const Label& label) const;

 private:
  Numbering<Label> categories_;
  bool is_range_;
  bool has_flow_;
  bool has_nan_;
  int64_t first_;
  int64_t size_;
};

// Gives a growing range the bin of this label, which has passed CheckReach, and those up to it.
void GrowToLabel(Axis& axis, const Label& label);

// Gives a growing axis the bins of another one that BinsLike it.
void UniteBins(Axis& into, const Axis& from);

// Where each bin of a growing range lies once `into` has been united with it.
BinMap PlaceRange(const Axis& into, const Axis& from);

// Turns the labels of one growing axis into those of the same bins on another that BinsLike it.
class Relabeler {
 public:
  Relabeler(const Axis& into, const Axis& from);

  // To labels that do not depend on the range that the axis was booked with.
  static Relabeler ToAbsolute(const Axis& axis);

  Relabeler Inverse() const { return Relabeler(-shift_); }
  Label operator()(const Label& label) const;

 private:
  explicit Relabeler(int64_t shift) : shift_(shift) {}

  int64_t shift_ = 0;
};

// Refuses a block that would stretch its histogram too far. That depends on no other block, so the
// order of tasks does not matter. The labels have the right types.
absl::Status CheckReach(const Spec& spec, const BlockLabels& labels);

// The refusal of a value that is more than kMaxGrownBins outside the axis.
absl::Status TooFarToGrow(const Axis& axis, const std::string& value);

}  // namespace binfleet

#endif  // BINFLEET_CORE_GROWING_BINS_H_
