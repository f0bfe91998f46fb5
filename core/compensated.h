// Sums that keep their rounding errors, so that a reduction is right even where its terms cancel.
#ifndef BINFLEET_CORE_COMPENSATED_H_
#define BINFLEET_CORE_COMPENSATED_H_

#include <cmath>
#include <cstddef>
#include <span>

#include "core/storage.h"

namespace binfleet {

// Exactly what is lost when a + b is rounded. It is NaN if the sum is not finite.
BF_HOST_DEVICE inline double RoundingError(double a, double b) {
  const double sum = a + b;
  const double b_part = sum - a;
  return (a - (sum - b_part)) + (b - b_part);
}

// The number sum + residual.
struct Compensated {
  BF_HOST_DEVICE void Add(double x) {
    residual += RoundingError(sum, x);
    sum += x;
  }
  BF_HOST_DEVICE void Add(Compensated other) {
    Add(other.sum);
    residual += other.residual;
  }
  BF_HOST_DEVICE Compensated Times(double factor) const {
    const double product = sum * factor;
    return {product, std::fma(sum, factor, -product) + residual * factor};
  }
  // A sum that is not finite has a residual of NaN, which must not hide an infinity.
  BF_HOST_DEVICE double Rounded() const { return std::isfinite(residual) ? sum + residual : sum; }

  double sum = 0;
  double residual = 0;
};

// The representation of cells in scratch memory, and in the partial sums that workers send.
struct CellFormat {
  // The format of cells in a tile.
  BF_HOST_DEVICE static constexpr CellFormat Plain(Storage storage) { return {storage, false}; }
  // The format that reductions produce. Only Double and Weight cells need residuals: integer sums
  // are exact, and means are kept about a shift.
  BF_HOST_DEVICE static constexpr CellFormat Reduced(Storage storage) {
    return {storage, storage == Storage::kDouble || storage == Storage::kWeight};
  }

  BF_HOST_DEVICE size_t words() const { return CellWords(storage) * (compensated ? 2 : 1); }

  Storage storage = Storage::kDouble;
  bool compensated = false;  // Each word of the storage is followed by its residual.
};

// What a term of a sum of histograms is multiplied by.
struct Factors {
  double value = 1;
  double variance = 1;  // For Weight cells.
};

template <int kWords>
BF_HOST_DEVICE inline Compensated NumberOf(const Wide<kWords>& whole) {
  uint64_t halves[2 * kWords];
  SplitIntoHalves(whole.Abs(), halves);
  Compensated number;
  double unit = (whole.negative() ? -1.0 : 1.0) / (1 << kTopFractionBits) * 0x1p32;
  for (int i = 2 * kWords - 1; i >= 0; --i, unit *= 0x1p-32) {
    number.Add(static_cast<double>(halves[i]) * unit);
  }
  return number;
}

// Number i of a Reduced cell of any storage but the means. An integer is split into sum and
// residual, so that no bit is lost. A fixed cell gives the sum of its scaled weights, or of their
// squares.
BF_HOST_DEVICE inline Compensated NumberOf(Storage storage, const Word* cell, size_t i) {
  if (IsFixed(storage)) {
    const FixedSums sums = FixedSums::Read(cell, HasSquares(storage));
    return i == 0 ? NumberOf(sums.sum) : NumberOf(sums.squares);
  }
  if (storage != Storage::kInt64) return {AsDouble(cell[2 * i]), AsDouble(cell[2 * i + 1])};
  const auto whole = BitCast<int64_t>(cell[0]);
  Compensated number = {static_cast<double>(whole - whole % 2048)};
  number.Add(static_cast<double>(whole % 2048));
  return number;
}

// Sets number i of compensated cells.
BF_HOST_DEVICE inline void SetNumber(Word* cells, size_t i, Compensated number) {
  cells[2 * i] = AsWord(number.sum);
  cells[2 * i + 1] = AsWord(number.residual);
}

// Adds a multiple of one Reduced cell to another. The storages are the same, except that Int64 may
// go into Double, and a fixed storage into its RoundedStorage. Into Int64 the factor is a whole
// number, into a fixed storage each is 1 or -1, and into a mean it is 1.
BF_HOST_DEVICE inline void AddMultiple(Storage into_storage, Word* into, Storage from_storage,
                                       const Word* from, Factors factors) {
  if (IsMean(into_storage)) {
    AddCell(into_storage, into, from);
  } else if (IsFixed(into_storage)) {
    const FixedSums sums = FixedSums::Read(from, HasSquares(into_storage));
    FixedSums{sums.sum.NegatedIf(factors.value < 0), sums.squares.NegatedIf(factors.variance < 0)}
        .AddTo(into, HasSquares(into_storage));
  } else if (into_storage == Storage::kInt64) {
    into[0] += from[0] * static_cast<Word>(static_cast<int64_t>(factors.value));
  } else {
    for (size_t i = 0; i < CellWords(into_storage); ++i) {
      Compensated total = NumberOf(into_storage, into, i);
      total.Add(NumberOf(from_storage, from, i).Times(i == 0 ? factors.value : factors.variance));
      SetNumber(into, i, total);
    }
  }
}

// Adds runs of cells of equal length, cell by cell.
void AddCells(CellFormat format, std::span<Word> into, std::span<const Word> from);

// Turns cells into plain ones, in place, and returns them.
std::span<Word> RoundCells(CellFormat format, std::span<Word> words);

}  // namespace binfleet

#endif  // BINFLEET_CORE_COMPENSATED_H_
