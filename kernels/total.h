// What a projection sums cells in, on any device.
#ifndef BINFLEET_KERNELS_TOTAL_H_
#define BINFLEET_KERNELS_TOTAL_H_

#include <cmath>
#include <cstddef>
#include <type_traits>

#include "core/compensated.h"

namespace binfleet {

// A sum whose rounding errors are themselves summed with compensation. Once the sum is about 1e16,
// small terms go entirely to the errors, and billions of them would drift in a plain residual.
struct LongSum {
  BF_HOST_DEVICE void Add(double x) {
    errors.Add(RoundingError(sum, x));
    sum += x;
  }
  BF_HOST_DEVICE void Add(const LongSum& other) {
    Add(other.sum);
    errors.Add(other.errors);
  }
  BF_HOST_DEVICE Compensated Folded() const {
    if (!std::isfinite(errors.sum)) return {sum, 0};
    return {sum + errors.sum, RoundingError(sum, errors.sum) + errors.residual};
  }

  double sum = 0;
  Compensated errors;
};

// A sum of cells. An empty one is all zero bits.
template <Storage kStorage>
struct Total {
  static constexpr bool kCompensated = CellFormat::Reduced(kStorage).compensated;
  static constexpr size_t kNumbers = CellWords(kStorage);

  BF_HOST_DEVICE void AddPlain(const Word* cell) {
    if constexpr (kCompensated) {
      for (size_t i = 0; i < kNumbers; ++i) numbers[i].Add(AsDouble(cell[i]));
    } else {
      AddCell(kStorage, numbers, cell);
    }
  }

  BF_HOST_DEVICE void Add(const Total& other) {
    if constexpr (kCompensated) {
      for (size_t i = 0; i < kNumbers; ++i) numbers[i].Add(other.numbers[i]);
    } else {
      AddPlain(other.numbers);
    }
  }

  // Writes it as cell `index` of Reduced cells.
  BF_HOST_DEVICE void Write(Word* cells, size_t index) const {
    for (size_t i = 0; i < kNumbers; ++i) {
      if constexpr (kCompensated) {
        SetNumber(cells, index * kNumbers + i, numbers[i].Folded());
      } else {
        cells[index * kNumbers + i] = numbers[i];
      }
    }
  }

  std::conditional_t<kCompensated, LongSum, Word> numbers[kNumbers] = {};
};

// The size of a Total.
constexpr size_t TotalWords(Storage storage) {
  const bool compensated = CellFormat::Reduced(storage).compensated;
  return CellWords(storage) * (compensated ? sizeof(LongSum) / sizeof(Word) : 1);
}

}  // namespace binfleet

#endif  // BINFLEET_KERNELS_TOTAL_H_
