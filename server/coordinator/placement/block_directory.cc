#include "server/coordinator/placement/block_directory.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "core/check.h"
#include "core/growing_bins.h"
#include "core/limits.h"
#include "core/pattern.h"
#include "core/reproducible.h"
#include "core/status.h"

namespace binfleet {

BlockDirectory::BlockDirectory(std::shared_ptr<const Layout> layout)
    : layout_(std::move(layout)),
      limit_(layout_->max_blocks()),
      unused_({{0, UINT64_MAX}}),
      axes_(layout_->growing_axes().size()) {
  if (!layout_->grows()) {
    Restore(0, {});
    return;
  }
  unlabelled_spec_ = layout_->spec();
  for (size_t i = 0; i < axes_.size(); ++i) {
    const std::vector<Label> booked =
        std::exchange(unlabelled_spec_.axes[layout_->growing_axes()[i]].labels, {});
    AxisIndex& axis = axes_[i];
    for (const Label& label : booked) {
      const LabelUse use = {static_cast<uint32_t>(axis.in_order.size()), 0};
      axis.in_order.push_back(&*axis.by_label.try_emplace(label, use).first);
    }
    // Each block may add a label to those that were booked, and an axis has at most kMaxBlocks.
    limit_ = std::min(limit_, kMaxBlocks - booked.size());
  }
}

void BlockDirectory::MarkUsed(uint64_t number) {
  const auto run = std::prev(unused_.upper_bound(number));
  const uint64_t end = std::exchange(run->second, number);
  BF_CHECK(number < end);
  if (run->first == number) unused_.erase(run);
  if (number + 1 < end) unused_.emplace(number + 1, end);
}

void BlockDirectory::MarkUnused(uint64_t number) {
  uint64_t end = number + 1;
  if (const auto next = unused_.find(end); next != unused_.end()) {
    end = next->second;
    unused_.erase(next);
  }
  const auto next = unused_.upper_bound(number);
  if (next != unused_.begin() && std::prev(next)->second == number) {
    std::prev(next)->second = end;
  } else {
    unused_.emplace(number, end);
  }
}

absl::StatusOr<uint64_t> BlockDirectory::Claim(const BlockLabels& labels) {
  const absl::MutexLock lock(&mutex_);
  auto found = by_labels_.find(labels);
  if (found == by_labels_.end()) {
    if (blocks_.size() >= limit_) {
      return absl::ResourceExhaustedError(
          absl::StrCat("more label combinations than the limit of ", limit_));
    }
    BF_RETURN_IF_ERROR(CheckLabelBytes(label_bytes_ + Footprint(labels)));
    label_bytes_ += Footprint(labels);
    const uint64_t number = unused_.begin()->first;
    MarkUsed(number);
    Block& block = blocks_[number] = {labels, number};
    found = by_labels_.emplace(labels, &block).first;
  }
  ++found->second->claims;
  return found->second->number;
}

bool BlockDirectory::Reclaim(uint64_t number) {
  const absl::MutexLock lock(&mutex_);
  const auto found = blocks_.find(number);
  if (found == blocks_.end()) return false;
  ++found->second.claims;
  return true;
}

bool BlockDirectory::IsCommitted(uint64_t number) const {
  const absl::MutexLock lock(&mutex_);
  return blocks_.at(number).ordinal != kUncommitted;
}

const BlockLabels& BlockDirectory::LabelsOf(uint64_t number) const {
  const absl::MutexLock lock(&mutex_);
  return blocks_.at(number).labels;
}

bool BlockDirectory::IsDropped(const Block& block, uint64_t flips) const {
  const auto found = flips_by_block_.find(&block);
  if (found == flips_by_block_.end()) return false;
  return (std::ranges::upper_bound(found->second, flips) - found->second.begin()) % 2 == 1;
}

void BlockDirectory::Drop(std::span<const uint64_t> numbers) {
  const absl::MutexLock lock(&mutex_);
  for (const uint64_t number : numbers) {
    const auto found = blocks_.find(number);
    if (found == blocks_.end()) continue;
    const Block& block = found->second;
    if (block.ordinal == kUncommitted || IsDropped(block, flips_)) continue;
    flips_by_block_[&block].push_back(++flips_);
    ++dropped_count_;
  }
}

std::vector<uint64_t> BlockDirectory::ListDropped(std::span<const uint64_t> numbers) const {
  const absl::MutexLock lock(&mutex_);
  std::vector<uint64_t> dropped;
  for (size_t i = 0; dropped_count_ > 0 && i < numbers.size(); ++i) {
    if (IsDropped(blocks_.at(numbers[i]), flips_)) dropped.push_back(numbers[i]);
  }
  return dropped;
}

void BlockDirectory::CommitBlock(Block& block) {
  if (IsDropped(block, flips_)) {
    flips_by_block_[&block].push_back(++flips_);
    --dropped_count_;
  }
  if (block.ordinal != kUncommitted) return;
  block.ordinal = committed_.size();
  committed_.push_back(&block);
  for (size_t i = 0; i < axes_.size(); ++i) {
    AxisIndex& axis = axes_[i];
    const auto [entry, added] = axis.by_label.try_emplace(
        block.labels[i], LabelUse{static_cast<uint32_t>(axis.in_order.size()), block.ordinal + 1});
    if (added) axis.in_order.push_back(&*entry);
    entry->second.blocks.push_back(&block);
  }
}

void BlockDirectory::Commit(std::span<const uint64_t> numbers) {
  const absl::MutexLock lock(&mutex_);
  for (const uint64_t number : numbers) CommitBlock(blocks_.at(number));
}

std::vector<std::pair<uint64_t, BlockLabels>> BlockDirectory::ListNew(
    std::span<const uint64_t> numbers) const {
  const absl::MutexLock lock(&mutex_);
  std::vector<std::pair<uint64_t, BlockLabels>> added;
  for (const uint64_t number : numbers) {
    const Block& block = blocks_.at(number);
    if (block.ordinal == kUncommitted) added.emplace_back(number, block.labels);
  }
  return added;
}

void BlockDirectory::Restore(uint64_t number, BlockLabels labels) {
  const absl::MutexLock lock(&mutex_);
  if (blocks_.contains(number)) return;
  MarkUsed(number);
  label_bytes_ += Footprint(labels);
  Block& block = blocks_[number] = {labels, number};
  by_labels_[std::move(labels)] = &block;
  CommitBlock(block);
}

void BlockDirectory::Release(std::span<const uint64_t> numbers) {
  const absl::MutexLock lock(&mutex_);
  for (const uint64_t number : numbers) {
    Block& block = blocks_.at(number);
    BF_CHECK(block.claims > 0);
    if (--block.claims > 0 || block.ordinal != kUncommitted) continue;
    label_bytes_ -= Footprint(block.labels);
    by_labels_.erase(block.labels);
    blocks_.erase(number);
    MarkUnused(number);
  }
  // A hash table keeps its size after erasures, and a refused task may have made it huge.
  if (blocks_.size() < blocks_.capacity() / 8) {
    blocks_.rehash(0);
    by_labels_.rehash(0);
  }
}

BlockDirectory::Moment BlockDirectory::now() const {
  const absl::MutexLock lock(&mutex_);
  return {committed_.size(), flips_};
}

uint64_t BlockDirectory::live_count() const {
  const absl::MutexLock lock(&mutex_);
  return committed_.size() - dropped_count_;
}

BlockDirectory::AxisLabels BlockDirectory::SelectLabels(Moment moment, size_t axis,
                                                        const LabelFilter* filter) const {
  AxisLabels labels;
  if (filter != nullptr && filter->patterns.empty()) {
    for (const Label& label : filter->labels) {
      const absl::MutexLock lock(&mutex_);
      const auto found = axes_[axis].by_label.find(label);
      if (found != axes_[axis].by_label.end()) labels.push_back(&*found);
    }
  } else {
    const absl::MutexLock lock(&mutex_);
    labels = axes_[axis].in_order;
  }
  std::erase_if(labels, [&](const LabelEntry* label) {
    const LabelUse& use = label->second;
    if (use.since > moment.committed) return true;
    if (use.since == 0 || moment.flips == 0) return false;  // A booked label stays.
    const absl::MutexLock lock(&mutex_);
    return std::ranges::all_of(use.blocks, [&](const Block* block) {
      mutex_.AssertHeld();
      return block->ordinal >= moment.committed || IsDropped(*block, moment.flips);
    });
  });
  if (filter == nullptr) return labels;

  const std::vector<Pattern> patterns(filter->patterns.begin(), filter->patterns.end());
  std::erase_if(labels, [&](const LabelEntry* label) {
    const auto* text = std::get_if<std::string>(&label->first);
    const auto matches = [text](const Pattern& pattern) { return pattern.Matches(*text); };
    return !filter->labels.contains(label->first) &&
           (text == nullptr || std::ranges::none_of(patterns, matches));
  });
  // A label may have been booked twice.
  std::ranges::sort(labels, {}, [](const LabelEntry* label) { return label->second.position; });
  labels.erase(std::unique(labels.begin(), labels.end()), labels.end());
  return labels;
}

BlockDirectory::Subset BlockDirectory::Select(Moment moment, const LabelFilters& filters) const {
  Subset subset = SelectCommitted(moment, filters);
  if (moment.flips == 0) return subset;
  std::erase_if(subset.blocks, [&](const Block* block) {
    const absl::MutexLock lock(&mutex_);
    return IsDropped(*block, moment.flips);
  });
  return subset;
}

BlockDirectory::Subset BlockDirectory::SelectCommitted(Moment moment,
                                                       const LabelFilters& filters) const {
  const uint64_t count = moment.committed;
  Subset subset;
  std::vector<size_t> filtered;
  for (size_t axis = 0; axis < layout_->growing_axes().size(); ++axis) {
    const LabelFilter* filter = axis < filters.size() && filters[axis] ? &*filters[axis] : nullptr;
    subset.axes.push_back(SelectLabels(moment, axis, filter));
    if (filter != nullptr) filtered.push_back(axis);
  }
  if (filtered.empty()) {
    const absl::MutexLock lock(&mutex_);
    BF_CHECK(count <= committed_.size());
    subset.blocks.assign(committed_.begin(), committed_.begin() + static_cast<ptrdiff_t>(count));
    return subset;
  }

  // Starts from the blocks of the axis that has the fewest, and tests their other labels.
  const auto count_blocks = [&](size_t axis) {
    const absl::MutexLock lock(&mutex_);
    size_t blocks = 0;
    for (const LabelEntry* label : subset.axes[axis]) blocks += label->second.blocks.size();
    return blocks;
  };
  const size_t narrowest = *std::ranges::min_element(filtered, {}, count_blocks);
  for (const LabelEntry* label : subset.axes[narrowest]) {
    const absl::MutexLock lock(&mutex_);
    const std::vector<const Block*>& blocks = label->second.blocks;
    subset.blocks.insert(subset.blocks.end(), blocks.begin(), blocks.end());
  }
  std::erase_if(subset.blocks, [count](const Block* block) { return block->ordinal >= count; });
  for (const size_t axis : filtered) {
    if (axis == narrowest) continue;
    absl::flat_hash_set<Label, LabelHash> passing;
    for (const LabelEntry* label : subset.axes[axis]) passing.insert(label->first);
    std::erase_if(subset.blocks,
                  [&](const Block* block) { return !passing.contains(block->labels[axis]); });
  }
  return subset;
}

absl::StatusOr<BlockDirectory::Listing> BlockDirectory::List(Moment moment,
                                                             const LabelFilters& filters) const {
  if (!layout_->grows()) return Listing{{layout_, {BlockLabels()}}, {0}};
  Subset subset = Select(moment, filters);
  std::ranges::sort(subset.blocks, {}, &Block::number);
  Listing listing;
  listing.shape.blocks.reserve(subset.blocks.size());
  listing.numbers.reserve(subset.blocks.size());
  for (const Block* block : subset.blocks) {
    listing.shape.blocks.push_back(block->labels);
    listing.numbers.push_back(block->number);
  }
  Spec spec = unlabelled_spec_;
  for (size_t i = 0; i < subset.axes.size(); ++i) {
    Axis& axis = spec.axes[layout_->growing_axes()[i]];
    if (axis.grows_range()) {
      for (const LabelEntry* label : subset.axes[i]) GrowToLabel(axis, label->first);
      continue;
    }
    axis.labels.reserve(subset.axes[i].size());
    for (const LabelEntry* label : subset.axes[i]) axis.labels.push_back(label->first);
  }
  SortLabels(spec);
  BF_ASSIGN_OR_RETURN(listing.shape.layout, Layout::Create(std::move(spec)));
  return listing;
}

BlockDirectory::ListingSize BlockDirectory::Measure(Moment moment,
                                                    const LabelFilters& filters) const {
  const Subset subset = Select(moment, filters);
  ListingSize size = {.blocks = subset.blocks.size()};
  for (const Block* block : subset.blocks) size.bytes += Footprint(block->labels);
  for (const AxisLabels& labels : subset.axes) {
    for (const LabelEntry* label : labels) {
      const auto* text = std::get_if<std::string>(&label->first);
      size.bytes += sizeof(Label) + (text == nullptr ? 0 : text->size());
    }
  }
  return size;
}

}  // namespace binfleet
