#include "core/histogram_digest.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/block_shift.h"
#include "core/growing_bins.h"
#include "core/reproducible.h"
#include "core/stable_hash.h"

namespace binfleet {
namespace {

// More labels than this on one axis are not listed, so that a ledger stays small beside its book.
constexpr size_t kMaxListedLabels = 1024;

// Weighted cells with no information on their rows are assumed to hold this many equal rows.
constexpr double kAssumedRows = 20'000;

// Adds values that are not yet in an array of floats or doubles.
template <typename Value>
void AddComputed(std::span<const uint64_t> cells, uint64_t shift, Value value_of, ValueSums& sums) {
  std::array<double, 512> values;
  for (size_t first = 0; first < cells.size(); first += values.size()) {
    const size_t rows = std::min(values.size(), cells.size() - first);
    for (size_t i = 0; i < rows; ++i) values[i] = value_of(first + i);
    sums.AddRows(cells.subspan(first, rows), shift, values.data());
  }
}

void AddWeights(std::span<const uint64_t> cells, uint64_t shift, const Column& weight,
                ValueSums& sums) {
  if (!weight.is_array()) {
    const double value = weight.present() ? weight.At<double>(0) : 1;
    AddComputed(
        cells, shift, [value](size_t /*i*/) { return value; }, sums);
  } else if (weight.type == ColumnType::kFloat32) {
    sums.AddRows(cells, shift, static_cast<const float*>(weight.data));
  } else if (weight.type == ColumnType::kFloat64) {
    sums.AddRows(cells, shift, static_cast<const double*>(weight.data));
  } else {
    AddComputed(
        cells, shift, [&weight](size_t i) { return weight.At<double>(i); }, sums);
  }
}

bool IsZero(const ValueSums& sums) {
  return sums.total == 0 && sums.squares == 0 &&
         std::ranges::all_of(sums.signed_sums, [](double sum) { return sum == 0; });
}

// The bins of growing ranges are not listed: nothing drops them, and no two tasks would share them.
void NoteLabels(const Layout& layout, const BlockLabels& block,
                std::vector<std::set<Label>>& axes) {
  for (size_t i = 0; i < block.size(); ++i) {
    if (layout.axes()[layout.growing_axes()[i]].grows_range()) continue;
    if (axes[i].size() <= kMaxListedLabels) axes[i].insert(block[i]);
  }
}

std::shared_ptr<const FilledHistogram> ListLabels(std::string name,
                                                  const std::vector<std::set<Label>>& axes) {
  FilledHistogram filled = {.name = std::move(name)};
  for (const std::set<Label>& labels : axes) {
    std::vector<Label>& listed = filled.labels.emplace_back();
    if (labels.size() <= kMaxListedLabels) listed.assign(labels.begin(), labels.end());
  }
  return std::make_shared<const FilledHistogram>(std::move(filled));
}

}  // namespace

std::shared_ptr<const FilledHistogram> DescribeBlocks(std::string name, const Layout& layout,
                                                      std::span<const BlockLabels> blocks) {
  std::vector<std::set<Label>> axes(layout.growing_axes().size());
  for (const BlockLabels& block : blocks) NoteLabels(layout, block, axes);
  return ListLabels(std::move(name), axes);
}

DigestBuilder::DigestBuilder(std::string name, const Layout& layout)
    : name_(std::move(name)),
      layout_(layout),
      seed_(StableHash(name_)),
      labels_(layout.growing_axes().size()) {}

void DigestBuilder::AddBlock(uint64_t number, const BlockLabels& labels) {
  uint64_t seed = seed_;
  for (size_t i = 0; i < labels.size(); ++i) {
    const Relabeler absolute = Relabeler::ToAbsolute(layout_.axes()[layout_.growing_axes()[i]]);
    seed = StableHash(LabelText(absolute(labels[i])), seed);
  }
  NoteLabels(layout_, labels, labels_);
  // Keys stay below 2^63 where they can, since ValueSums is fastest with those.
  key_shifts_[number] = (seed >> 2) - number * layout_.cells_per_block();
}

uint64_t DigestBuilder::KeyShiftOfBlock(uint64_t block) {
  return layout_.grows() ? key_shifts_[block] : seed_;
}

void DigestBuilder::AddRows(std::span<const uint64_t> cells, size_t width, const Column& weight,
                            const Column& sample) {
  uint64_t shift = seed_;
  std::vector<uint64_t> keys;
  if (layout_.grows()) {
    keys.resize(cells.size());
    ShiftByBlock(
        cells, layout_.cells_per_block(), layout_.max_blocks() * layout_.cells_per_block(),
        [this](uint64_t block) { return KeyShiftOfBlock(block); }, keys.data());
    cells = keys;
    shift = 0;
  }
  AddWeights(cells, shift, weight, weights_);
  if (!sample.present()) return;
  const auto product = [&](size_t i) {
    const double factor = weight.present() ? weight.At<double>(i) : 1;
    return factor == 0 ? 0 : factor * sample.At<double>(i / width);
  };
  AddComputed(cells, shift, product, samples_);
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
  weights_.AddSum(key, weight);
  if (HasSquares(storage) || storage == Storage::kWeightedMean) {
    weights_.squares += summary.sum_of_weights_squared;
  } else {
    cell_magnitudes_ += std::abs(weight);
  }
  if (!IsMean(storage)) return;
  const MeanSums about_zero = SumsAbout(cell, 0);
  samples_.AddSum(key, about_zero.wd);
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
  digest.filled = ListLabels(name_, labels_);
  return digest;
}

}  // namespace binfleet
