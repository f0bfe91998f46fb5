#include "core/storage.h"

#include <array>

namespace binfleet {

void AddCells(Storage storage, std::span<Word> into, std::span<const Word> from) {
  for (size_t i = 0; i < from.size(); i += CellWords(storage)) AddCell(storage, &into[i], &from[i]);
}

CellSummary Summarize(Storage storage, const Word* cell) {
  const double w = storage == Storage::kInt64 ? static_cast<double>(BitCast<int64_t>(cell[0]))
                                              : AsDouble(cell[0]);
  if (!IsMean(storage)) {
    const double w2 = storage == Storage::kWeight ? AsDouble(cell[1]) : w;
    return {.value = w, .variance = w2, .sum_of_weights = w, .sum_of_weights_squared = w2};
  }
  if (IsEmpty(cell, CellWords(storage))) return {};
  const double w2 = storage == Storage::kWeightedMean ? AsDouble(cell[kSumW2]) : w;
  const double wd = AsDouble(cell[kSumWD]);
  const double deltas = AsDouble(cell[kSumWD2]) - wd * (wd / w);
  return {.value = AsDouble(cell[kShift]) + wd / w,
          .variance = deltas / (w - w2 / w),
          .sum_of_weights = w,
          .sum_of_weights_squared = w2,
          .sum_of_deltas_squared = deltas};
}

const char* StorageName(Storage storage) {
  constexpr std::array kNames = {"double",        "int64",        "weight",      "mean",
                                 "weighted_mean", "fixed_double", "fixed_weight"};
  return kNames[static_cast<size_t>(storage)];
}

}  // namespace binfleet
