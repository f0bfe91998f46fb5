#include "client/formats/cells/cell_row.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "core/limits.h"
#include "core/status.h"

namespace binfleet {

absl::Status ForEachCell(
    const CellRow& row, Storage storage,
    absl::FunctionRef<absl::Status(std::span<uint64_t> bins, std::span<const Word> cell)> sink) {
  const size_t words = CellWords(storage);
  std::array<uint64_t, kMaxAxes> bins;
  for (size_t i = 0; i * words < row.words.size(); ++i) {
    if (IsEmpty(&row.words[i * words], words)) continue;
    std::ranges::copy(row.bins, bins.begin());
    if (i > 0) bins[row.axis] += i;
    BF_RETURN_IF_ERROR(sink({bins.data(), row.bins.size()}, row.words.subspan(i * words, words)));
  }
  return absl::OkStatus();
}

std::vector<uint64_t> ExtentsOf(const Spec& spec) {
  std::vector<uint64_t> extents(spec.axes.size());
  std::ranges::transform(spec.axes, extents.begin(), &Axis::extent);
  return extents;
}

double CountCells(std::span<const uint64_t> extents) {
  return std::accumulate(extents.begin(), extents.end(), 1.0, std::multiplies<double>());
}

CellOrder::CellOrder(std::vector<uint64_t> extents, std::span<const size_t> leading)
    : extents_(std::move(extents)),
      leading_(leading.size()),
      axes_(leading.begin(), leading.end()),
      strides_(extents_.size()),
      divisors_(extents_.begin(), extents_.end()) {
  for (size_t axis = 0; axis < extents_.size(); ++axis) {
    if (std::ranges::count(leading, axis) == 0) axes_.push_back(axis);
  }
  CellKey stride = 1;
  for (auto axis = axes_.rbegin(); axis != axes_.rend(); ++axis) {
    strides_[*axis] = stride;
    stride *= extents_[*axis];
  }
  c_order_ = std::ranges::is_sorted(axes_);
  narrow_ = High64(stride) == 0;
}

CellKey CellOrder::Key(std::span<const uint64_t> bins) const {
  if (narrow_) {
    uint64_t key = 0;
    for (size_t i = 0; i < bins.size(); ++i) key += Low64(strides_[i]) * bins[i];
    return key;
  }
  CellKey key = 0;
  for (size_t i = 0; i < bins.size(); ++i) key += strides_[i] * bins[i];
  return key;
}

void CellOrder::FindBins(CellKey key, std::span<uint64_t> bins) const {
  for (auto axis = axes_.rbegin(); axis != axes_.rend(); ++axis) {
    bins[*axis] = divisors_[*axis].TakeRemainder(key);
  }
}

void CellOrder::FindBinsOnAxis(std::span<const CellKey> keys, size_t axis,
                               std::span<uint64_t> bins) const {
  const Divisor stride(Low64(strides_[axis]));
  const Divisor extent = divisors_[axis];
  for (size_t i = 0; i < keys.size(); ++i) {
    CellKey rest = narrow_ ? stride.Quotient(Low64(keys[i])) : keys[i] / strides_[axis];
    bins[i] = extent.TakeRemainder(rest);
  }
}

absl::Status CellOrder::Place(const CellRow& row, Storage storage, const KeyedSink& sink) const {
  const size_t words = CellWords(storage);
  CellKey key = Key(row.bins);
  if (row.words.size() == words || strides_[row.axis] == 1) return sink(key, row.words);
  for (size_t at = 0; at < row.words.size(); at += words, key += strides_[row.axis]) {
    if (IsEmpty(&row.words[at], words)) continue;
    BF_RETURN_IF_ERROR(sink(key, row.words.subspan(at, words)));
  }
  return absl::OkStatus();
}

absl::Status CellOrder::Split(CellKey first, std::span<const Word> words, Storage storage,
                              const CellRowSink& sink) const {
  if (axes_.empty()) return sink({{}, 0, words});
  const size_t axis = axes_.back();
  std::array<uint64_t, kMaxAxes> bins;
  while (!words.empty()) {
    FindBins(first, bins);
    const size_t count = std::min(words.size() / CellWords(storage), extents_[axis] - bins[axis]);
    BF_RETURN_IF_ERROR(
        sink({{bins.data(), axes_.size()}, axis, words.first(count * CellWords(storage))}));
    first += count;
    words = words.subspan(count * CellWords(storage));
  }
  return absl::OkStatus();
}

std::vector<uint64_t> CellOrder::BoxShape(uint64_t cells) const {
  std::vector<uint64_t> shape(extents_.size(), 1);
  for (size_t i = axes_.size(); i > leading_; --i) {
    const uint64_t extent = std::max<uint64_t>(extents_[axes_[i - 1]], 1);
    // Equal parts, so that the last is not mostly padding.
    const uint64_t parts = (extent + cells - 1) / cells;
    shape[axes_[i - 1]] = (extent + parts - 1) / parts;
    if (parts > 1) break;
    cells /= extent;
  }
  return shape;
}

Box Box::Clipped(std::vector<uint64_t> start, std::vector<uint64_t> shape,
                 std::span<const uint64_t> extents) {
  for (size_t i = 0; i < shape.size(); ++i) shape[i] = std::min(shape[i], extents[i] - start[i]);
  return {std::move(start), std::move(shape)};
}

uint64_t Box::cells() const {
  return std::accumulate(shape.begin(), shape.end(), uint64_t{1}, std::multiplies<>());
}

bool NextBins(std::span<uint64_t> bins, std::span<const uint64_t> steps,
              std::span<const uint64_t> extents) {
  for (size_t i = bins.size(); i-- > 0;) {
    bins[i] += steps[i];
    if (bins[i] < extents[i]) return true;
    bins[i] = 0;
  }
  return false;
}

}  // namespace binfleet
