#include "client/formats/uhi/fields.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace binfleet {
namespace {

constexpr Field kValues = {"values", &CellSummary::value};
constexpr Field kVariances = {"variances", &CellSummary::variance};
constexpr std::array kSumFields = {kValues, kVariances};
constexpr std::array kMeanFields = {kValues, kVariances,
                                    Field{"counts", &CellSummary::sum_of_weights}};
constexpr std::array kWeightedMeanFields = {
    kValues, kVariances, Field{"sum_of_weights", &CellSummary::sum_of_weights},
    Field{"sum_of_weights_squared", &CellSummary::sum_of_weights_squared}};

// What the sum of squared deviations is divided by to give the variance.
double DegreesOfFreedom(const CellSummary& mean) {
  return mean.sum_of_weights - mean.sum_of_weights_squared / mean.sum_of_weights;
}

void AssembleMean(Storage storage, CellSummary mean, Word* cell) {
  std::fill_n(cell, CellWords(storage), 0);
  if (storage == Storage::kMean) mean.sum_of_weights_squared = mean.sum_of_weights;
  if (mean.sum_of_weights == 0 && mean.sum_of_weights_squared == 0) return;
  cell[kSumW] = AsWord(mean.sum_of_weights);
  cell[kShift] = ShiftFor(mean.value);
  if (storage == Storage::kWeightedMean) cell[kSumW2] = AsWord(mean.sum_of_weights_squared);
  if (mean.sum_of_weights == 0) return;
  if (!std::isfinite(mean.value)) cell[kSumWD] = AsWord(mean.value * mean.sum_of_weights);
  // Other writers give one sample a variance of NaN or infinity.
  if (DegreesOfFreedom(mean) != 0) cell[kSumWD2] = AsWord(mean.variance * DegreesOfFreedom(mean));
}

}  // namespace

std::span<const Field> FieldsOf(Storage storage) {
  if (storage == Storage::kMean) return kMeanFields;
  if (storage == Storage::kWeightedMean) return kWeightedMeanFields;
  return std::span(kSumFields).first(CellWords(storage));
}

void ExtractField(Storage storage, size_t field, std::span<const Word> cells,
                  std::span<Word> numbers) {
  const size_t words = CellWords(storage);
  const size_t count = cells.size() / words;
  if (!IsMean(storage)) {
    for (size_t i = 0; i < count; ++i) numbers[i] = cells[i * words + field];
    return;
  }
  for (size_t i = 0; i < count; ++i) {
    CellSummary mean = Summarize(storage, &cells[i * words]);
    // One sample has no variance. Readers multiply it by zero to get their state, which NaN spoils.
    if (mean.sum_of_deltas_squared == 0 || DegreesOfFreedom(mean) == 0) mean.variance = 0;
    numbers[i] = AsWord(mean.*FieldsOf(storage)[field].member);
  }
}

void AssembleCells(Storage storage, std::span<const Word> numbers, std::span<Word> cells) {
  const std::span<const Field> fields = FieldsOf(storage);
  const size_t words = CellWords(storage);
  const size_t count = cells.size() / words;
  if (!IsMean(storage)) {
    for (size_t field = 0; field < words; ++field) {
      for (size_t i = 0; i < count; ++i) cells[i * words + field] = numbers[field * count + i];
    }
    return;
  }
  for (size_t i = 0; i < count; ++i) {
    CellSummary mean;
    for (size_t field = 0; field < fields.size(); ++field) {
      mean.*fields[field].member = AsDouble(numbers[field * count + i]);
    }
    AssembleMean(storage, mean, &cells[i * words]);
  }
}

bool HasNanBin(const Spec& spec) { return std::ranges::any_of(spec.axes, &Axis::nanflow); }

Spec WithoutNanBins(Spec spec) {
  for (Axis& axis : spec.axes) axis.nanflow = false;
  return spec;
}

bool IsFolded(const Spec& spec, std::span<const uint64_t> bins) {
  for (size_t i = 0; i < bins.size(); ++i) {
    const Axis& axis = spec.axes[i];
    if (axis.nanflow && bins[i] + (axis.overflow ? 2 : 1) >= axis.extent()) return true;
  }
  return false;
}

bool FoldBins(const Spec& spec, std::span<uint64_t> bins) {
  for (size_t i = 0; i < bins.size(); ++i) {
    if (!spec.axes[i].nanflow || bins[i] + 1 != spec.axes[i].extent()) continue;
    const uint64_t folded = spec.axes[i].FoldedNanBin();
    if (folded == kDropped) return false;
    bins[i] = folded;
  }
  return true;
}

}  // namespace binfleet
