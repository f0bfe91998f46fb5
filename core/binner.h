// Where a value lands: the one statement of the rules, for host and device. They are
// boost-histogram's, operation for operation, so this must compile without FMA contraction.
#ifndef BINFLEET_CORE_BINNER_H_
#define BINFLEET_CORE_BINNER_H_

#include <cmath>
#include <cstdint>

#include "core/column.h"
#include "core/portable.h"

namespace binfleet {

// Maps doubles onto integers of the same order, with -0.0 just below 0.0. It is its own inverse.
BF_HOST_DEVICE inline int64_t FlipNegative(int64_t bits) {
  return bits < 0 ? bits ^ INT64_MAX : bits;
}
BF_HOST_DEVICE inline int64_t OrderedKey(double x) { return FlipNegative(BitCast<int64_t>(x)); }
inline double FromOrderedKey(int64_t key) { return BitCast<double>(FlipNegative(key)); }

// Keys from `from` up to the next step have this index.
struct Step {
  int64_t from;
  int64_t index;

  bool operator==(const Step&) const = default;
};

// Bins values on one fixed axis. An *index* is -1 for underflow and `bins` for overflow. A *bin*
// counts from zero over underflow, the inner bins, overflow and NaN, as far as the axis has them.
struct Binner {
  enum class Rule : uint8_t {
    kRegular,          // min, delta
    kCircular,         // min, delta
    kEdges,            // edges
    kCircularEdges,    // edges
    kThresholds,       // steps over OrderedKey(x): log, sqrt and pow axes
    kInteger,          // start; string categories too, whose labels arrive as indices
    kCircularInteger,  // start
    kBoolean,
    kCategory,  // steps over the integers
  };

  BF_HOST_DEVICE bool takes_floats() const { return rule <= Rule::kThresholds; }

  // Each of these returns the bin, or kDropped.
  BF_HOST_DEVICE uint64_t Bin(const Column& column, size_t row) const {
    if (takes_floats()) return BinReal(column.At<double>(row));
    return BinInteger(column.At<int64_t>(row), column.type == ColumnType::kUint64);
  }

  BF_HOST_DEVICE uint64_t BinReal(double x) const {
    if (nanflow && std::isnan(x)) return extent() - 1;
    return BinOfIndex(RealIndex(x));
  }

  BF_HOST_DEVICE uint64_t BinInteger(int64_t x, bool is_unsigned) const {
    return BinOfIndex(IntegerIndex(x, is_unsigned && x < 0));
  }

  BF_HOST_DEVICE uint64_t BinOfIndex(int64_t index) const {
    if (index < 0) return underflow ? 0 : kDropped;
    if (index >= bins && !overflow) return kDropped;
    return index + (underflow ? 1 : 0);
  }

  BF_HOST_DEVICE uint64_t extent() const {
    return bins + (underflow ? 1 : 0) + (overflow ? 1 : 0) + (nanflow ? 1 : 0);
  }

  // The index never consults the edges, and divides before it multiplies.
  BF_HOST_DEVICE int64_t RegularIndex(double x) const {
    const double z = (x - min) / delta;
    if (z < 1) return z >= 0 ? static_cast<int64_t>(z * static_cast<double>(bins)) : -1;
    return !overflow && z == 1 ? bins - 1 : bins;  // NaN arrives here.
  }

  BF_HOST_DEVICE int64_t RealIndex(double x) const {
    switch (rule) {
      case Rule::kRegular:
        return RegularIndex(x);
      case Rule::kCircular: {
        const double z = (x - min) / delta;
        if (!std::isfinite(z)) return bins;
        return static_cast<int64_t>((z - std::floor(z)) * static_cast<double>(bins));
      }
      case Rule::kEdges:
        return !overflow && x == edges[bins] ? bins - 1 : EdgeIndex(x);
      case Rule::kCircularEdges: {
        const double period = edges[bins] - edges[0];
        const int64_t index = EdgeIndex(x - std::floor((x - edges[0]) / period) * period);
        return index < 0 ? 0 : index;  // Rounding can leave x just under the first edge.
      }
      default:
        return std::isnan(x) ? bins : StepIndex(OrderedKey(x));
    }
  }

  // `huge` says that x holds the bits of a uint64 above the range of int64.
  BF_HOST_DEVICE int64_t IntegerIndex(int64_t x, bool huge) const {
    if (rule == Rule::kBoolean) return x != 0 ? 1 : 0;
    if (rule == Rule::kCircularInteger) {
      const int64_t turn = huge ? static_cast<int64_t>(static_cast<uint64_t>(x) % bins) : x % bins;
      return ((turn - start % bins) % bins + bins) % bins;
    }
    if (huge) return bins;
    if (rule == Rule::kCategory) return StepIndex(x);
    if (x < start) return -1;
    return x < start + bins ? x - start : bins;
  }

  // The last edge that is not above x. NaN is above them all.
  BF_HOST_DEVICE int64_t EdgeIndex(double x) const {
    int64_t index = -1;
    for (int64_t left = bins + 2; left > 1; left -= left / 2) {
      if (!(x < edges[index + left / 2])) index += left / 2;
    }
    return index;
  }

  // The first step starts below every key.
  BF_HOST_DEVICE int64_t StepIndex(int64_t key) const {
    int64_t step = 0;
    for (int64_t left = step_count; left > 1; left -= left / 2) {
      if (key >= steps[step + left / 2].from) step += left / 2;
    }
    return steps[step].index;
  }

  Rule rule = Rule::kRegular;
  bool underflow = false;
  bool overflow = false;
  bool nanflow = false;
  int64_t bins = 0;
  uint64_t stride = 1;  // Cells from one bin to the next, within a block.
  double min = 0;
  double delta = 0;
  int64_t start = 0;
  const double* edges = nullptr;  // bins + 1 of them
  const Step* steps = nullptr;
  int64_t step_count = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_CORE_BINNER_H_
