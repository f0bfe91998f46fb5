// Bins a column on a growing regular or integer axis.
#ifndef BINFLEET_CORE_RANGE_CODES_H_
#define BINFLEET_CORE_RANGE_CODES_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "core/axis.h"
#include "core/column.h"
#include "core/label.h"
#include "core/row_classes.h"

namespace binfleet {

// The distinct labels of a coordinate, and for each value its position among them.
struct CodedLabels {
  std::vector<Label> labels;
  std::vector<uint32_t> codes;
};

// `values` are on the host. Refuses one that is more than kMaxGrownBins outside the axis.
absl::StatusOr<CodedLabels> CodeRange(const Axis& axis, const Column& values);

BookedBins BookedBinsOf(const Axis& axis);

// The index that a fill gives x on a growing regular axis, or that of flow if it has no such bin.
int64_t IndexInRange(const Axis& axis, double x);

}  // namespace binfleet

#endif  // BINFLEET_CORE_RANGE_CODES_H_
