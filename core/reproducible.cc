#include "core/reproducible.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "absl/strings/str_format.h"
#include "core/batch.h"
#include "core/status.h"

namespace binfleet {
namespace {

// Within these, scaling by the unit of a sum of squares stays far from underflow and overflow.
constexpr double kLeastMaxWeight = 1e-30;
constexpr double kGreatestMaxWeight = 1e30;

// Of a scaled sum.
constexpr double kCapacity = uint64_t{1} << (63 - kTopFractionBits);

absl::Status RefuseWeight(double weight, double max_weight) {
  if (!std::isfinite(weight)) return Invalid("reproducible sums take finite weights, not ", weight);
  return Invalid(absl::StrFormat(
      "weight %.17g is too large for these reproducible sums, whose max_weight is %.17g", weight,
      max_weight));
}

template <typename T>
absl::StatusOr<uint64_t> FixedMagnitude(const Spec& spec, std::span<const T> weights) {
  const double scale = WeightScale(spec);
  uint64_t total = 0;
  for (const T value : weights) {
    const auto weight = static_cast<double>(value);
    if (!(std::abs(weight) <= spec.max_weight)) return RefuseWeight(weight, spec.max_weight);
    total += ScaledMagnitude(weight * scale);
    if (total > kMaxMagnitude) break;
  }
  return AddMagnitudes(0, total);
}

// The nearest double to number / 2^kFractionBits, with ties to even.
template <int kWords>
double ToDouble(const Wide<kWords>& number) {
  const Wide<kWords> size = number.Abs();
  int top = kWords - 1;
  while (top > 0 && size.words[top] == 0) --top;
  if (size.words[top] == 0) return 0;
  const int zeros = std::countl_zero(size.words[top]);
  const uint64_t next = top > 0 ? size.words[top - 1] : 0;
  uint64_t leading = size.words[top] << zeros | next >> 1 >> (63 - zeros);
  // The bits below those 64 matter only to break a tie.
  if (next << zeros != 0 || (top > 1 && size.words[0] != 0)) leading |= 1;
  const double value =
      std::ldexp(static_cast<double>(leading), 64 * top - zeros - kFractionBits<kWords>);
  return number.negative() ? -value : value;
}

}  // namespace

absl::Status NormalizeStorage(Spec& spec) {
  spec.reproducible = spec.reproducible || IsFixed(spec.storage);
  if (!spec.reproducible) {
    return spec.max_weight == 0 ? absl::OkStatus()
                                : Invalid("max_weight is for reproducible histograms alone");
  }
  if (IsMean(spec.storage)) {
    return Invalid(StorageName(spec.storage), " storage cannot be reproducible; ",
                   "double, weight and int64 storage can");
  }
  if (spec.max_weight == 0) spec.max_weight = kDefaultMaxWeight;
  if (!(spec.max_weight >= kLeastMaxWeight && spec.max_weight <= kGreatestMaxWeight)) {
    return Invalid("max_weight must be from ", kLeastMaxWeight, " to ", kGreatestMaxWeight,
                   ", not ", spec.max_weight);
  }
  if (spec.storage == Storage::kInt64) spec.max_weight = 0;
  if (spec.storage == Storage::kDouble) spec.storage = Storage::kFixedDouble;
  if (spec.storage == Storage::kWeight) spec.storage = Storage::kFixedWeight;
  return absl::OkStatus();
}

double WeightScale(const Spec& spec) {
  int exponent = 0;
  const double fraction = std::frexp(spec.max_weight, &exponent);
  return std::ldexp(fraction == 0.5 ? 2.0 : 1.0, -exponent);
}

void SortLabels(Spec& spec) {
  for (Axis& axis : spec.axes) {
    if (spec.reproducible && axis.growth) std::ranges::sort(axis.labels);
  }
}

absl::StatusOr<uint64_t> MagnitudeOfWeights(const Spec& spec, const Column& weight, size_t count) {
  if (spec.storage == Storage::kInt64) return WeightMagnitude(weight, count);
  if (!IsFixed(spec.storage) || count == 0) return 0;
  if (weight.is_array()) {
    return VisitType(weight.type, [&](auto zero) {
      using T = decltype(zero);
      return FixedMagnitude<T>(spec, {static_cast<const T*>(weight.data), count});
    });
  }
  const double value = weight.present() ? weight.At<double>(0) : 1;
  BF_ASSIGN_OR_RETURN(const uint64_t each, FixedMagnitude<double>(spec, {&value, 1}));
  return AddMagnitudes(0, each > kMaxMagnitude / count ? UINT64_MAX : each * count);
}

absl::StatusOr<uint64_t> MagnitudeOfCells(Storage storage, std::span<const Word> cells) {
  if (storage != Storage::kInt64 && !IsFixed(storage)) return 0;
  uint64_t total = 0;
  for (size_t at = 0; at < cells.size() && total <= kMaxMagnitude; at += CellWords(storage)) {
    total += std::min(MagnitudeOfCell(storage, &cells[at]), kMaxMagnitude + 1);
  }
  return AddMagnitudes(0, total);
}

Spec RoundedSpec(Spec spec) {
  spec.storage = RoundedStorage(spec.storage);
  spec.reproducible = false;
  spec.max_weight = 0;
  return spec;
}

void RoundSums(const Spec& spec, std::span<const Word> cells, Word* rounded) {
  const double unit = 1 / WeightScale(spec);
  const bool has_squares = HasSquares(spec.storage);
  for (size_t at = 0; at < cells.size(); at += CellWords(spec.storage)) {
    const FixedSums sums = FixedSums::Read(&cells[at], has_squares);
    *rounded++ = AsWord(ToDouble(sums.sum) * unit);
    if (has_squares) *rounded++ = AsWord(ToDouble(sums.squares) * unit * unit);
  }
}

absl::Status ToFixedCell(const Spec& spec, const Word* rounded, Word* cell) {
  const double scale = WeightScale(spec);
  const bool has_squares = HasSquares(spec.storage);
  const double sum = AsDouble(rounded[0]) * scale;
  const double squares = has_squares ? AsDouble(rounded[1]) * scale * scale : 0;
  if (!(std::abs(sum) < kCapacity && std::abs(squares) < kCapacity)) {
    return Invalid("reproducible sums whose max_weight is ", spec.max_weight, " cannot hold ",
                   AsDouble(rounded[std::abs(sum) < kCapacity ? 1 : 0]));
  }
  FixedSums{ToFixed<2>(sum), ToFixed<3>(squares)}.Write(cell, has_squares);
  return absl::OkStatus();
}

CellSummary Summarize(const Spec& spec, const Word* cell) {
  if (!IsFixed(spec.storage)) return Summarize(spec.storage, cell);
  std::array<Word, 2> rounded = {};
  RoundSums(spec, {cell, CellWords(spec.storage)}, rounded.data());
  return Summarize(RoundedStorage(spec.storage), rounded.data());
}

}  // namespace binfleet
