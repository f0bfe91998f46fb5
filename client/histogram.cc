#include "client/histogram.h"

#include <algorithm>
#include <cmath>
#include <new>
#include <numeric>
#include <utility>

#include "core/bytes.h"
#include "core/status.h"
#include "core/variance.h"
#include "kernels/host.h"

namespace binfleet {
namespace {

constexpr char kOtherWaysToRead[] =
    "; select or project a part of it, read its filled cells with to_coo() in Python, or write a "
    "snapshot";

}  // namespace

CellSummary Histogram::Summary(size_t cell) const {
  CellSummary summary = Summarize(spec, &words[cell * CellWords(spec.storage)]);
  if (CellWords(RoundedStorage(spec.storage)) == 1 && IsNotedWeighted(spec)) {
    summary.variance = summary.sum_of_weights_squared = NAN;
  }
  return summary;
}

size_t Histogram::CellAt(const std::vector<uint64_t>& bins) const {
  uint64_t cell = 0;
  for (size_t i = 0; i < bins.size(); ++i) cell = cell * spec.axes[i].extent() + bins[i];
  return cell;
}

void Histogram::Round() {
  const size_t count = cells();
  if (IsFixed(spec.storage)) RoundSums(spec, words, words.data());
  spec = RoundedSpec(std::move(spec));
  words.resize(count * CellWords(spec.storage));
}

absl::StatusOr<std::vector<size_t>> CompleteOrder(const Layout& layout,
                                                  std::span<const size_t> order) {
  std::vector<size_t> positions(order.begin(), order.end());
  if (positions.empty()) {
    positions.resize(layout.axes().size());
    std::iota(positions.begin(), positions.end(), 0);
  }
  BF_RETURN_IF_ERROR(layout.CheckAxes(positions));
  if (positions.size() != layout.axes().size()) return Invalid("an order must list every axis");
  return positions;
}

absl::StatusOr<DenseOrder> DenseOrder::Create(std::shared_ptr<const Layout> layout,
                                              std::span<const size_t> order) {
  const std::vector<Axis>& axes = layout->axes();
  BF_ASSIGN_OR_RETURN(const std::vector<size_t> positions, CompleteOrder(*layout, order));

  DenseOrder dense;
  dense.spec_ = layout->spec();
  dense.spec_.axes.clear();
  for (const size_t position : positions) dense.spec_.axes.push_back(axes[position]);
  dense.strides_.resize(axes.size());
  for (auto position = positions.rbegin(); position != positions.rend(); ++position) {
    dense.strides_[*position] = dense.cells_;
    if (__builtin_mul_overflow(dense.cells_, axes[*position].extent(), &dense.cells_)) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the result has more than 2^64 cells", kOtherWaysToRead));
    }
  }
  const std::vector<size_t>& fixed = layout->fixed_axes();
  for (auto axis = fixed.rbegin();
       axis != fixed.rend() && dense.strides_[*axis] == dense.contiguous_; ++axis) {
    dense.contiguous_ *= axes[*axis].extent();
    ++dense.contiguous_axes_;
  }
  for (auto axis = fixed.rbegin(); axis != fixed.rend(); ++axis) {
    dense.fixed_.push_back({Divisor(axes[*axis].extent()), dense.strides_[*axis]});
  }
  for (const size_t axis : layout->growing_axes()) dense.labels_.emplace_back(axes[axis]);
  dense.layout_ = std::move(layout);
  return dense;
}

absl::Status DenseOrder::AddBlocks(std::span<const BlockLabels> blocks) {
  for (const BlockLabels& block : blocks) {
    uint64_t base = 0;
    for (size_t i = 0; i < labels_.size(); ++i) {
      const std::optional<uint64_t> bin = labels_[i].Find(block[i]);
      if (!bin) return Invalid("label '", LabelText(block[i]), "' is not on its axis");
      base += *bin * strides_[layout_->growing_axes()[i]];
    }
    bases_.push_back(base);
  }
  return absl::OkStatus();
}

Run DenseOrder::Place(uint64_t cell) const {
  uint64_t offset = 0;
  uint64_t within = 0;  // The offset among the contiguous cells.
  for (size_t i = 0; i < fixed_.size(); ++i) {
    offset += fixed_[i].extent.TakeRemainder(cell) * fixed_[i].stride;
    if (i < contiguous_axes_) within = offset;
  }
  return {bases_[cell] + offset, contiguous_ - within};
}

absl::StatusOr<HistogramBuilder> HistogramBuilder::Create(std::shared_ptr<const Layout> layout,
                                                          std::span<const size_t> order,
                                                          uint64_t held_bytes) {
  const auto cell_bytes = static_cast<double>(layout->cell_bytes());
  BF_ASSIGN_OR_RETURN(DenseOrder dense, DenseOrder::Create(std::move(layout), order));
  const double bytes = static_cast<double>(dense.cells()) * cell_bytes;
  const absl::Status too_large = absl::ResourceExhaustedError(absl::StrCat(
      "the result has ", dense.cells(), " cells and would take ", FormatBytes(bytes), " of memory",
      held_bytes > 0 ? " beside the results before it" : "", kOtherWaysToRead));
  // Only half, since the caller needs memory to work with the result.
  if (bytes + static_cast<double>(held_bytes) > static_cast<double>(UsableMemoryBytes()) / 2)
    return too_large;
  try {
    return HistogramBuilder(std::move(dense));
  } catch (const std::bad_alloc&) {
    return too_large;
  }
}

HistogramBuilder::HistogramBuilder(DenseOrder order)
    : order_(std::move(order)), words_(order_.cells() * CellWords(order_.spec().storage)) {}

void HistogramBuilder::SetCells(const Sums& cells) {
  const size_t cell_words = CellWords(order_.spec().storage);
  const Word* from = cells.words.data();
  for (const Run& run : cells.runs) {
    for (uint64_t done = 0; done < run.count;) {
      const Run place = order_.Place(run.first + done);
      const uint64_t count = std::min(place.count, run.count - done);
      std::copy_n(from, count * cell_words, &words_[place.first * cell_words]);
      from += count * cell_words;
      done += count;
    }
  }
}

}  // namespace binfleet
