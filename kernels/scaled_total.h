// What a ScaledProjection sums cells in, on any device.
#ifndef BINFLEET_KERNELS_SCALED_TOTAL_H_
#define BINFLEET_KERNELS_SCALED_TOTAL_H_

#include <cstddef>
#include <type_traits>

#include "core/compensated.h"
#include "core/reduction.h"

namespace binfleet {

// A reduction of cells times their factors. It is laid out as a Reduced cell, so kernels add to the
// result in place. Each product is rounded, so the further precision of a Total would be wasted.
template <Storage kStorage, Reduction kReduction>
struct ScaledTotal {
  static constexpr size_t kNumbers = kReduction == Reduction::kSum && HasSquares(kStorage) ? 2 : 1;

  BF_HOST_DEVICE void AddPlain(const Word* cell, Factors factors) {
    const double value = PlainNumber(cell, 0) * factors.value;
    numbers[0].Add(kReduction == Reduction::kSumOfSquares ? value * value : value);
    if constexpr (kNumbers == 2) numbers[1].Add(PlainNumber(cell, 1) * factors.variance);
  }

  BF_HOST_DEVICE void Add(const ScaledTotal& other) {
    for (size_t i = 0; i < kNumbers; ++i) numbers[i].Add(other.numbers[i]);
  }

  BF_HOST_DEVICE static double PlainNumber(const Word* cell, size_t i) {
    if constexpr (IsFixed(kStorage)) {
      return NumberOf(kStorage, cell, i).Rounded();
    } else if constexpr (kStorage == Storage::kInt64) {
      return static_cast<double>(BitCast<int64_t>(cell[0]));
    } else {
      return AsDouble(cell[i]);
    }
  }

  std::conditional_t<kReduction == Reduction::kMaximum, Maximum, Compensated> numbers[kNumbers] =
      {};
};

BF_HOST_DEVICE inline Factors Times(Factors factors, double factor) {
  return {factors.value * factor, factors.variance * factor * factor};
}

// Calls `visit` with the StorageTag of `storage`, which is no mean, and an empty ScaledTotal for
// it.
template <typename Visitor>
auto VisitScaledTotal(Storage storage, Reduction reduction, const Visitor& visit) {
  return VisitStorage(storage, [&](auto tag) {
    constexpr Storage kStorage =
        IsMean(decltype(tag)::value) ? Storage::kDouble : decltype(tag)::value;
    constexpr StorageTag<kStorage> kTag;
    if (reduction == Reduction::kSum) return visit(kTag, ScaledTotal<kStorage, Reduction::kSum>());
    if (reduction == Reduction::kMaximum)
      return visit(kTag, ScaledTotal<kStorage, Reduction::kMaximum>());
    return visit(kTag, ScaledTotal<kStorage, Reduction::kSumOfSquares>());
  });
}

}  // namespace binfleet

#endif  // BINFLEET_KERNELS_SCALED_TOTAL_H_
