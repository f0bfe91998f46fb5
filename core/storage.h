// What a cell holds, and how entries and other cells are added to it.
#ifndef BINFLEET_CORE_STORAGE_H_
#define BINFLEET_CORE_STORAGE_H_

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include "core/fixed_point.h"
#include "core/portable.h"

namespace binfleet {

// Cells are runs of 64-bit words, and an empty cell is all zero bits. The numbers are those of
// binfleet.v1.Storage.
enum class Storage : uint8_t {
  kDouble = 0,        // sum of w
  kInt64 = 1,         // sum of w, as an integer
  kWeight = 2,        // sum of w, sum of w^2
  kMean = 3,          // the first four MeanWords
  kWeightedMean = 4,  // all five
  kFixedDouble = 5,   // kDouble as FixedSums, which is what a reproducible Spec turns it into
  kFixedWeight = 6,   // kWeight likewise
};

using Word = uint64_t;

// A mean keeps its sums about a shift, which is the first sample that the cell saw. Unlike raw
// moments that is stable at large offsets, and unlike Welford's update it needs only additions
// (so GPU atomics serve) and survives a sum of weights that passes zero.
enum MeanWord {
  kSumW = 0,
  kShift = 1,   // All zero bits until set. A shift of zero is stored as -0.0.
  kSumWD = 2,   // sum of w * (sample - shift)
  kSumWD2 = 3,  // sum of w * (sample - shift)^2
  kSumW2 = 4,
};

inline constexpr size_t kMaxCellWords = 5;

BF_HOST_DEVICE constexpr bool IsMean(Storage storage) {
  return storage == Storage::kMean || storage == Storage::kWeightedMean;
}

BF_HOST_DEVICE constexpr bool IsFixed(Storage storage) {
  return storage == Storage::kFixedDouble || storage == Storage::kFixedWeight;
}

// The storage as users know it.
BF_HOST_DEVICE constexpr Storage RoundedStorage(Storage storage) {
  if (!IsFixed(storage)) return storage;
  return storage == Storage::kFixedDouble ? Storage::kDouble : Storage::kWeight;
}

BF_HOST_DEVICE constexpr bool HasSquares(Storage storage) {
  return RoundedStorage(storage) == Storage::kWeight;
}

BF_HOST_DEVICE constexpr size_t CellWords(Storage storage) {
  if (IsMean(storage)) return storage == Storage::kMean ? 4 : 5;
  if (IsFixed(storage)) return HasSquares(storage) ? 5 : 2;
  return storage == Storage::kWeight ? 2 : 1;
}

template <Storage kStorage>
using StorageTag = std::integral_constant<Storage, kStorage>;

// Calls `visit` with the StorageTag of `storage`, which makes it a constant at compile time.
template <typename Visitor>
auto VisitStorage(Storage storage, const Visitor& visit) {
  // clang-format off
  switch (storage) {
    case Storage::kDouble:      return visit(StorageTag<Storage::kDouble>{});
    case Storage::kInt64:       return visit(StorageTag<Storage::kInt64>{});
    case Storage::kWeight:      return visit(StorageTag<Storage::kWeight>{});
    case Storage::kMean:        return visit(StorageTag<Storage::kMean>{});
    case Storage::kFixedDouble: return visit(StorageTag<Storage::kFixedDouble>{});
    case Storage::kFixedWeight: return visit(StorageTag<Storage::kFixedWeight>{});
    default:                    return visit(StorageTag<Storage::kWeightedMean>{});
  }
  // clang-format on
}

BF_HOST_DEVICE inline double AsDouble(Word word) { return BitCast<double>(word); }
BF_HOST_DEVICE inline Word AsWord(double value) { return BitCast<Word>(value); }
BF_HOST_DEVICE inline void AddTo(Word& word, double value) {
  word = AsWord(AsDouble(word) + value);
}

// The shift that a cell takes from its first sample.
BF_HOST_DEVICE inline Word ShiftFor(double sample) {
  return AsWord(std::isfinite(sample) && sample != 0 ? sample : -0.0);
}

// Adds one sample to a mean.
BF_HOST_DEVICE inline void AddSample(Storage storage, Word* cell, double weight, double sample) {
  if (weight == 0) return;  // It must not choose the shift.
  if (cell[kShift] == 0) cell[kShift] = ShiftFor(sample);
  const double distance = sample - AsDouble(cell[kShift]);
  AddTo(cell[kSumW], weight);
  AddTo(cell[kSumWD], weight * distance);
  AddTo(cell[kSumWD2], weight * distance * distance);
  if (storage == Storage::kWeightedMean) AddTo(cell[kSumW2], weight * weight);
}

struct MeanSums {
  double wd;
  double wd2;
};

// The sums of a mean, taken about another shift.
BF_HOST_DEVICE inline MeanSums SumsAbout(const Word* cell, double shift) {
  const double step = AsDouble(cell[kShift]) - shift;
  const double w = AsDouble(cell[kSumW]);
  const double wd = AsDouble(cell[kSumWD]);
  return {wd + w * step, AsDouble(cell[kSumWD2]) + step * (2 * wd + w * step)};
}

BF_HOST_DEVICE inline bool IsEmpty(const Word* words, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    if (words[i] != 0) return false;
  }
  return true;
}

BF_HOST_DEVICE inline void AddCell(Storage storage, Word* into, const Word* from) {
  if (storage == Storage::kInt64) {
    into[0] += from[0];
  } else if (IsFixed(storage)) {
    FixedSums::Read(from, HasSquares(storage)).AddTo(into, HasSquares(storage));
  } else if (!IsMean(storage)) {
    for (size_t i = 0; i < CellWords(storage); ++i) AddTo(into[i], AsDouble(from[i]));
  } else if (!IsEmpty(from, CellWords(storage))) {
    if (into[kShift] == 0) into[kShift] = ShiftFor(AsDouble(from[kShift]));
    const MeanSums sums = SumsAbout(from, AsDouble(into[kShift]));
    AddTo(into[kSumW], AsDouble(from[kSumW]));
    AddTo(into[kSumWD], sums.wd);
    AddTo(into[kSumWD2], sums.wd2);
    if (storage == Storage::kWeightedMean) AddTo(into[kSumW2], AsDouble(from[kSumW2]));
  }
}

// Adds runs of cells of equal length, cell by cell.
void AddCells(Storage storage, std::span<Word> into, std::span<const Word> from);

// A cell as boost-histogram presents it.
struct CellSummary {
  double value = 0;  // The sum of weights, or the mean.
  // The sum of w^2 (the value where that is not kept), or the sample variance of a mean.
  double variance = 0;
  double sum_of_weights = 0;
  double sum_of_weights_squared = 0;  // The sum of weights where that is not kept.
  double sum_of_deltas_squared = 0;   // About the mean; for means alone.
};

// Not for the fixed storages, which need their Spec.
CellSummary Summarize(Storage storage, const Word* cell);

// "double", "int64", "weight", "mean", "weighted_mean", "fixed_double" or "fixed_weight".
const char* StorageName(Storage storage);

}  // namespace binfleet

#endif  // BINFLEET_CORE_STORAGE_H_
