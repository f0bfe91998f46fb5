#include "client/formats/label_blocks.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "core/numbering.h"
#include "core/status.h"

namespace binfleet {
namespace {

// Its vectors have an element for each growing category axis.
class BlockChooser {
 public:
  using Block = std::vector<uint64_t>;

  BlockChooser(const Layout& booked, const Spec& spec) : sorted_(spec.reproducible) {
    for (const size_t axis : booked.growing_axes()) {
      places_.push_back(axes_.size());
      if (spec.axes[axis].grows_range()) continue;
      const std::vector<Label>& labels = spec.axes[axis].labels;
      const Numbering<Label> known(booked.axes()[axis].labels);
      const auto is_new = [&](const Label& label) { return !known.Find(label); };
      axes_.push_back(
          {Numbering<Label>(labels), std::vector<std::vector<size_t>>(labels.size()),
           static_cast<uint64_t>(std::ranges::find_if(labels, is_new) - labels.begin())});
    }
  }

  void AddTask(const FilledHistogram& filled) {
    if (filled.labels.size() != places_.size()) return;
    Block& first = first_labels_.emplace_back(axes_.size(), UINT64_MAX);
    for (size_t growing = 0; growing < places_.size(); ++growing) {
      const size_t i = places_[growing];
      if (i == axes_.size()) break;
      for (const Label& label : filled.labels[growing]) {
        const std::optional<uint64_t> bin = axes_[i].labels.Find(label);
        if (!bin) continue;
        first[i] = std::min(first[i], *bin);
        axes_[i].tasks[*bin].push_back(first_labels_.size() - 1);
      }
    }
  }

  // Returns nullopt once all labels have been created.
  std::optional<Block> Next() {
    const auto is_empty = [](const GrowingAxis& axis) { return axis.labels.size() == 0; };
    const auto is_done = [](const GrowingAxis& axis) { return axis.next == axis.labels.size(); };
    if (std::ranges::any_of(axes_, is_empty) || std::ranges::all_of(axes_, is_done)) {
      return std::nullopt;
    }
    std::optional<Block> block;
    for (size_t i = 0; i < axes_.size() && !block; ++i) {
      if (!is_done(axes_[i])) block = FindInTask(i);
    }
    if (!block) {
      block.emplace();
      for (const GrowingAxis& axis : axes_) block->push_back(axis.next - (is_done(axis) ? 1 : 0));
    }
    for (size_t i = 0; i < axes_.size(); ++i) axes_[i].next += (*block)[i] == axes_[i].next ? 1 : 0;
    return block;
  }

 private:
  struct GrowingAxis {
    Numbering<Label> labels;
    std::vector<std::vector<size_t>> tasks;  // For each label, those that filled it.
    uint64_t next;                           // The labels before this one exist.
  };

  // A block with the next label of this axis, which creates no other label too early.
  std::optional<Block> FindInTask(size_t axis) const {
    for (const size_t task : axes_[axis].tasks[axes_[axis].next]) {
      Block block = first_labels_[task];
      block[axis] = axes_[axis].next;
      const auto in_turn = [this](uint64_t bin, const GrowingAxis& along) {
        return bin < along.labels.size() && (sorted_ || bin <= along.next);
      };
      if (std::ranges::equal(block, axes_, in_turn)) return block;
    }
    return std::nullopt;
  }

  const bool sorted_;  // Then the order of creation does not show.
  std::vector<GrowingAxis> axes_;
  // For each growing axis, how many of `axes_` come before it. Ledgers list no labels of ranges.
  std::vector<size_t> places_;
  std::vector<Block> first_labels_;  // For each task.
};

}  // namespace

absl::Status ForEachLabelBlock(const Layout& booked, const Spec& spec,
                               std::span<const FilledHistogram* const> filled,
                               absl::FunctionRef<absl::Status(std::span<const uint64_t>)> add) {
  std::vector<size_t> categories;
  std::vector<size_t> ranges;
  std::vector<uint64_t> bins(spec.axes.size());
  for (const size_t position : booked.growing_axes()) {
    const Axis& axis = spec.axes[position];
    if (axis.extent() == 0) return absl::OkStatus();
    (axis.is_category() ? categories : ranges).push_back(position);
    bins[position] = axis.grown.below + (axis.underflow ? 1 : 0);  // One that was booked.
  }
  BlockChooser chooser(booked, spec);
  if (categories.size() > 1) {
    for (const FilledHistogram* one : filled) chooser.AddTask(*one);
  }
  while (const std::optional<BlockChooser::Block> block = chooser.Next()) {
    for (size_t i = 0; i < categories.size(); ++i) bins[categories[i]] = (*block)[i];
    BF_RETURN_IF_ERROR(add(bins));
  }
  for (const size_t position : ranges) {
    const Axis& axis = spec.axes[position];
    std::vector<uint64_t> end = bins;
    end[position] -= axis.grown.below;
    if (axis.grown.below > 0) BF_RETURN_IF_ERROR(add(end));
    end[position] += axis.size() - 1;
    if (axis.grown.above > 0) BF_RETURN_IF_ERROR(add(end));
  }
  return absl::OkStatus();
}

}  // namespace binfleet
