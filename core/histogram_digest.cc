#include "core/histogram_digest.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "absl/numeric/int128.h"
#include "absl/strings/str_cat.h"
#include "core/reproducible.h"
#include "core/stable_hash.h"

namespace binfleet {
namespace {

// More labels than this on one axis are not listed, so that a ledger stays small beside its book.
constexpr size_t kMaxListedLabels = 1024;

// Weighted cells with no information on their rows are assumed to hold this many equal rows.
constexpr double kAssumedRows = 20'000;

// Turns a uniform int16 into a number of variance 1.
constexpr double kToUnitVariance = std::numbers::sqrt3 / 32768;

using Int16x8 = int16_t __attribute__((vector_size(16)));
using Int32x4 = int32_t __attribute__((vector_size(16)));
using Int32x2 = int32_t __attribute__((vector_size(8)));
using Uint64x2 = uint64_t __attribute__((vector_size(16)));
using Doublex2 = double __attribute__((vector_size(16)));

// The four values of g for a cell, as the 16-bit parts of a hash of its key.
inline Int32x4 SignsOf(uint64_t key) {
  key *= 0xa0761d6478bd642fU;
  const absl::uint128 product = absl::uint128(key) * (key ^ 0xe7037ed1a0b428dbU);
  const Uint64x2 hash = {absl::Uint128High64(product) ^ absl::Uint128Low64(product), 0};
  const auto parts = BitCast<Int16x8>(hash);
  return BitCast<Int32x4>(__builtin_shufflevector(parts, parts, 0, 0, 1, 1, 2, 2, 3, 3)) >> 16;
}

// Every row of a keyed task passes through here, so the sums are kept in vector registers.
class SumRegisters {
 public:
  void Add(uint64_t key, double value) {
    const Int32x4 signs = SignsOf(key);
    const Int32x2 low = __builtin_shufflevector(signs, signs, 0, 1);
    const Int32x2 high = __builtin_shufflevector(signs, signs, 2, 3);
    low_ += __builtin_convertvector(low, Doublex2) * value;
    high_ += __builtin_convertvector(high, Doublex2) * value;
    moments_ += Doublex2{1, value} * value;
  }

  void AddTo(ValueSums& sums, bool with_squares = true) const {
    sums.total += moments_[0];
    if (with_squares) sums.squares += moments_[1];
    const std::array<double, kSignedSums> all = {low_[0], low_[1], high_[0], high_[1]};
    for (size_t i = 0; i < kSignedSums; ++i) sums.signed_sums[i] += all[i] * kToUnitVariance;
  }

 private:
  Doublex2 low_ = {};
  Doublex2 high_ = {};
  Doublex2 moments_ = {};
};

template <typename Key, typename Value>
void SumRows(std::span<const uint64_t> cells, Key key_of, Value value_of, ValueSums& sums) {
  SumRegisters registers;
  for (size_t i = 0; i < cells.size(); ++i) {
    if (cells[i] != kDropped) registers.Add(key_of(cells[i]), value_of(i));
  }
  registers.AddTo(sums);
}

template <typename Key>
void SumWeights(std::span<const uint64_t> cells, Key key_of, const Column& weight,
                ValueSums& sums) {
  const auto of_array = [&](const auto* values) {
    SumRows(
        cells, key_of, [values](size_t i) { return static_cast<double>(values[i]); }, sums);
  };
  if (!weight.is_array()) {
    const double value = weight.present() ? weight.At<double>(0) : 1;
    SumRows(
        cells, key_of, [value](size_t /*i*/) { return value; }, sums);
  } else if (weight.type == ColumnType::kFloat32) {
    of_array(static_cast<const float*>(weight.data));
  } else if (weight.type == ColumnType::kFloat64) {
    of_array(static_cast<const double*>(weight.data));
  } else {
    SumRows(
        cells, key_of, [&weight](size_t i) { return weight.At<double>(i); }, sums);
  }
}

void AddSummed(uint64_t key, double value, ValueSums& sums) {
  SumRegisters registers;
  registers.Add(key, value);
  registers.AddTo(sums, /*with_squares=*/false);
}

bool IsZero(const ValueSums& sums) {
  return sums.total == 0 && sums.squares == 0 &&
         std::ranges::all_of(sums.signed_sums, [](double sum) { return sum == 0; });
}

}  // namespace

DigestBuilder::DigestBuilder(std::string name, const Layout& layout)
    : name_(std::move(name)),
      layout_(layout),
      seed_(StableHash(name_)),
      labels_(layout.growing_axes().size()) {}

void DigestBuilder::AddBlock(uint64_t number, const BlockLabels& labels) {
  uint64_t seed = seed_;
  for (size_t i = 0; i < labels.size(); ++i) {
    seed = StableHash(LabelText(labels[i]), seed);
    if (labels_[i].size() <= kMaxListedLabels) labels_[i].insert(labels[i]);
  }
  key_shifts_[number] = seed - number * layout_.cells_per_block();
}

uint64_t DigestBuilder::KeyShiftOfBlock(uint64_t block) {
  return layout_.grows() ? key_shifts_[block] : seed_;
}

void DigestBuilder::AddRows(std::span<const uint64_t> cells, size_t width, const Column& weight,
                            const Column& sample) {
  const auto add = [&](auto key_of) {
    SumWeights(cells, key_of, weight, weights_);
    if (!sample.present()) return;
    const auto product = [&](size_t i) {
      const double factor = weight.present() ? weight.At<double>(i) : 1;
      return factor == 0 ? 0 : factor * sample.At<double>(i / width);
    };
    SumRows(cells, key_of, product, samples_);
  };
  if (!layout_.grows()) return add([seed = seed_](uint64_t cell) { return cell + seed; });
  const uint64_t block_cells = layout_.cells_per_block();
  add([this, block_cells, first = -block_cells, shift = uint64_t{0}](uint64_t cell) mutable {
    if (cell - first >= block_cells) {
      shift = KeyShiftOfBlock(cell / block_cells);
      first = cell / block_cells * block_cells;
    }
    return cell + shift;
  });
}

void DigestBuilder::AddCells(const Sums& sums) {
  const size_t words = layout_.cell_words();
  const Word* cell = sums.words.data();
  for (const Run& run : sums.runs) {  // A run stays within its block.
    const uint64_t key = run.first + KeyShiftOfBlock(run.first / layout_.cells_per_block());
    for (uint64_t i = 0; i < run.count; ++i, cell += words) {
      if (!IsEmpty(cell, words)) AddCell(key + i, cell);
    }
  }
}

void DigestBuilder::AddCell(uint64_t key, const Word* cell) {
  const Storage storage = layout_.storage();
  const CellSummary summary = Summarize(layout_.spec(), cell);
  const double weight = summary.sum_of_weights;
  AddSummed(key, weight, weights_);
  if (HasSquares(storage) || storage == Storage::kWeightedMean) {
    weights_.squares += summary.sum_of_weights_squared;
  } else {
    cell_magnitudes_ += std::abs(weight);
  }
  if (!IsMean(storage)) return;
  const MeanSums about_zero = SumsAbout(cell, 0);
  AddSummed(key, about_zero.wd, samples_);
  if (weight != 0) {
    samples_.squares += std::abs(about_zero.wd2 * summary.sum_of_weights_squared / weight);
  }
}

std::optional<HistogramDigest> DigestBuilder::Finish(bool weighted) const {
  HistogramDigest digest = {.weights = weights_,
                            .has_variances = layout_.storage() == Storage::kWeight};
  const double if_one_row = cell_magnitudes_ * cell_magnitudes_;
  if (!weighted) {
    digest.weights.squares += std::min(cell_magnitudes_, if_one_row);
  } else if (!digest.has_variances) {
    digest.weights.squares += reported_squares_ > 0 ? reported_squares_ : if_one_row / kAssumedRows;
  }
  if (key_shifts_.empty() && IsZero(digest.weights)) return std::nullopt;
  if (IsMean(layout_.storage())) digest.samples = samples_;
  FilledHistogram filled = {.name = name_};
  for (const std::set<Label>& labels : labels_) {
    std::vector<Label>& listed = filled.labels.emplace_back();
    if (labels.size() <= kMaxListedLabels) listed.assign(labels.begin(), labels.end());
  }
  digest.filled = std::make_shared<const FilledHistogram>(std::move(filled));
  return digest;
}

}  // namespace binfleet
