#include "core/precision.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/str_format.h"
#include "core/reproducible.h"
#include "core/status.h"

namespace binfleet {
namespace {

constexpr double kPromisedPrecision = 1e-6;
// A scaled weight of this size has all its 53 bits above the unit.
constexpr double kLeastExactWeight = 0x1p-40;
// Weights on a device are fetched in pieces that grow, since the first nearly always decides.
constexpr size_t kFirstFetchedWeights = size_t{1} << 10;
constexpr size_t kMostFetchedWeights = size_t{1} << 20;

}  // namespace

Precision::Precision(const Spec& spec)
    : spec_{.storage = spec.storage, .max_weight = spec.max_weight},
      scale_(WeightScale(spec)),
      passes_(!IsFixed(spec.storage)) {}

absl::Status Precision::AddFill(const ResolvedFill& fill, const FetchColumn& fetch) {
  const Column& weight = fill.events().weight;
  const size_t count = fill.events().rows * fill.events().width;
  // A weight's ScaledMagnitude is 1 unless it is far above the least exact one.
  passes_ = passes_ || fill.magnitude() > count;
  if (!weight.on_device) {
    AddWeights(weight, count);
    return absl::OkStatus();
  }
  std::vector<Word> host;
  for (size_t first = 0; first < count && !passes_;) {
    const size_t size =
        std::min(count - first, std::clamp(first, kFirstFetchedWeights, kMostFetchedWeights));
    host.resize(size);
    BF_RETURN_IF_ERROR(fetch(weight.Slice(first, size), host.data()));
    AddWeights({weight.type, host.data(), size}, size);
    first += size;
  }
  return absl::OkStatus();
}

void Precision::AddWeights(const Column& weight, size_t count) {
  if (passes_ || count == 0) return;
  if (weight.is_array()) {
    for (size_t i = 0; i < count && !passes_; ++i) AddWeight(weight.At<double>(i), 1);
  } else {
    AddWeight(weight.present() ? weight.At<double>(0) : 1, static_cast<double>(count));
  }
}

void Precision::AddWeight(double weight, double times) {
  if (weight == 0) return;
  const double size = std::abs(weight) * scale_;
  passes_ = size >= kLeastExactWeight;
  values_.size += times * size;
  values_.count += times;
  if (!HasSquares(spec_.storage)) return;
  squares_.size += times * size * size;
  squares_.count += times;
}

// A small sum may be what large weights have left, exactly. Only the squares can show otherwise.
void Precision::AddCells(std::span<const Word> cells) {
  const size_t words = CellWords(spec_.storage);
  for (size_t at = 0; at < cells.size() && !passes_; at += words) {
    if (IsEmpty(&cells[at], words)) continue;
    const CellSummary cell = Summarize(spec_, &cells[at]);
    const double size = std::abs(cell.value) * scale_;
    passes_ = size >= kLeastExactWeight;
    values_.size += size;
    if (!HasSquares(spec_.storage)) continue;
    squares_.size += std::abs(cell.variance) * scale_ * scale_;
    squares_.count += 1;
  }
}

void Precision::AddSums(double value, double variance) {
  values_.size += std::abs(value) * scale_;
  values_.count += value != 0 ? 1 : 0;
  squares_.size += std::abs(variance) * scale_ * scale_;
  squares_.count += variance != 0 ? 1 : 0;
}

// Each number is off by half a unit at most.
bool Precision::Rounded::Holds(int fraction_bits) const {
  return std::ldexp(count / 2, -fraction_bits) <= kPromisedPrecision * size;
}

absl::Status Precision::Check() const {
  if (passes_ || (values_.Holds(kFractionBits<2>) && squares_.Holds(kFractionBits<3>))) {
    return absl::OkStatus();
  }
  return Invalid(absl::StrFormat(
      "weights of about %.2g are too small for these reproducible sums, whose max_weight is %g, "
      "to hold them to a millionth; book the histogram with a max_weight near the largest weight",
      values_.size / scale_ / std::max(values_.count, squares_.count), spec_.max_weight));
}

}  // namespace binfleet
