// What an operation computes for one cell, on any device.
#ifndef BINFLEET_CORE_CELL_FUNCTION_H_
#define BINFLEET_CORE_CELL_FUNCTION_H_

#include <cmath>
#include <cstdint>

#include "core/compensated.h"
#include "core/reduction.h"

namespace binfleet {

// Where the variance of an operand comes from.
enum class VarianceSource : uint8_t {
  kUnknown,
  kCell,   // Weight storage.
  kValue,  // Counts.
};

// One cell of an operand.
struct OperandCell {
  BF_HOST_DEVICE double value() const {
    return words == nullptr ? 0 : NumberOf(storage, words, 0).Rounded();
  }
  BF_HOST_DEVICE double variance() const {
    if (words == nullptr || source == VarianceSource::kUnknown) return 0;
    if (source == VarianceSource::kCell) return NumberOf(storage, words, 1).Rounded();
    // A file from elsewhere may not say that there were weights, but its sums can show it.
    const double count = value();
    return count == std::fabs(std::trunc(count)) ? count : NAN;
  }

  const Word* words = nullptr;  // Reduced. Null for a label that the operand lacks.
  Storage storage = Storage::kDouble;
  VarianceSource source = VarianceSource::kUnknown;
};

struct CellFunction {
  enum class Kind : uint64_t {
    kCopy,
    kProduct,
    kQuotient,
    kReciprocal,
    kScale,
    kMismatch,
    kSquareRoot,
    kMaximum,  // The operand's cells are Maximums.
    kNegatedMaximum,
  };
  struct Result {
    double value = 0;
    double variance = 0;
  };

  // A function of one operand takes `first`.
  BF_HOST_DEVICE Result operator()(const OperandCell& first, const OperandCell& second) const {
    if (kind == Kind::kMaximum || kind == Kind::kNegatedMaximum) {
      const double greatest = Maximum{first.words[0], first.words[1]}.Among(bins);
      return {kind == Kind::kMaximum ? greatest : -greatest};
    }
    const double a = first.value();
    const double b = second.value();
    const double va = first.variance();
    const double vb = second.variance();
    switch (kind) {
      case Kind::kProduct:
        return {a * b, va * b * b + vb * a * a};
      case Kind::kQuotient:
        return {a / b, (va + vb * (a / b) * (a / b)) / (b * b)};
      case Kind::kReciprocal:
        return {1 / a, va / (a * a) / (a * a)};
      case Kind::kScale:
        return {a == 0 ? 0 : a * b, va == 0 ? 0 : va * b * b};
      case Kind::kMismatch: {
        const bool both =
            first.source != VarianceSource::kUnknown && second.source != VarianceSource::kUnknown;
        return {AreClose(a, b) && (!both || AreClose(va, vb)) ? 0.0 : 1.0};
      }
      case Kind::kSquareRoot:
        return {std::sqrt(a)};
      default:
        return {a, va};
    }
  }

  BF_HOST_DEVICE bool AreClose(double a, double b) const {
    if (a == b || (std::isnan(a) && std::isnan(b))) return true;
    return std::isfinite(b) &&
           std::fabs(a - b) <= absolute_tolerance + relative_tolerance * std::fabs(b);
  }

  Kind kind = Kind::kCopy;
  uint64_t bins = 0;  // Of the axis that a maximum is taken along.
  double relative_tolerance = 0;
  double absolute_tolerance = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_CORE_CELL_FUNCTION_H_
