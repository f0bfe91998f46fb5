#include "server/coordinator/placement/block_directory.h"

#include <algorithm>
#include <utility>

#include "core/limits.h"
#include "core/reproducible.h"
#include "core/status.h"

namespace binfleet {

BlockDirectory::BlockDirectory(std::shared_ptr<const Layout> layout)
    : layout_(std::move(layout)), limit_(layout_->max_blocks()) {
  for (const size_t axis : layout_->growing_axes()) {
    // Each block may add a label to those that were booked, and the axis must session within
    // bounds.
    limit_ =
        std::min(limit_, kMaxBlocks - labels_.emplace_back(layout_->axes()[axis].labels).size());
  }
  if (!layout_->grows()) {
    blocks_.push_back({.committed = true});
    numbers_[BlockLabels()] = 0;
    committed_count_ = 1;
  }
}

absl::StatusOr<uint64_t> BlockDirectory::Claim(const BlockLabels& labels) {
  const absl::MutexLock lock(&mutex_);
  auto found = numbers_.find(labels);
  if (found == numbers_.end()) {
    if (numbers_.size() >= limit_) {
      return absl::ResourceExhaustedError(
          absl::StrCat("more label combinations than the limit of ", limit_));
    }
    BF_RETURN_IF_ERROR(CheckLabelBytes(label_bytes_ + Footprint(labels)));
    label_bytes_ += Footprint(labels);
    while (!unused_.empty() && blocks_[unused_.back()].committed) unused_.pop_back();  // Restored.
    if (unused_.empty()) {
      unused_.push_back(blocks_.size());
      blocks_.emplace_back();
    }
    found = numbers_.emplace(labels, unused_.back()).first;
    unused_.pop_back();
    blocks_[found->second].labels = labels;
  }
  ++blocks_[found->second].claims;
  return found->second;
}

void BlockDirectory::Commit(std::span<const uint64_t> numbers) {
  const absl::MutexLock lock(&mutex_);
  for (const uint64_t number : numbers) {
    Block& block = blocks_[number];
    if (std::exchange(block.committed, true)) continue;
    ++committed_count_;
    for (size_t i = 0; i < labels_.size(); ++i) labels_[i].Number(block.labels[i]);
  }
}

std::vector<std::pair<uint64_t, BlockLabels>> BlockDirectory::ListNew(
    std::span<const uint64_t> numbers) const {
  const absl::MutexLock lock(&mutex_);
  std::vector<std::pair<uint64_t, BlockLabels>> added;
  for (const uint64_t number : numbers) {
    if (!blocks_[number].committed) added.emplace_back(number, blocks_[number].labels);
  }
  return added;
}

void BlockDirectory::Restore(uint64_t number, BlockLabels labels) {
  {
    const absl::MutexLock lock(&mutex_);
    for (; blocks_.size() <= number; blocks_.emplace_back()) unused_.push_back(blocks_.size());
    label_bytes_ += Footprint(labels);
    numbers_[labels] = number;
    blocks_[number].labels = std::move(labels);
  }
  Commit({&number, 1});
}

void BlockDirectory::Release(std::span<const uint64_t> numbers) {
  const absl::MutexLock lock(&mutex_);
  for (const uint64_t number : numbers) {
    Block& block = blocks_[number];
    if (--block.claims > 0 || block.committed) continue;
    label_bytes_ -= Footprint(block.labels);
    numbers_.erase(std::exchange(block.labels, {}));
    unused_.push_back(number);
  }
}

absl::StatusOr<BlockDirectory::Committed> BlockDirectory::ListCommitted() const {
  if (!layout_->grows()) return Committed{{layout_, {BlockLabels()}}, {0}};
  Committed committed;
  Spec spec = layout_->spec();
  {
    const absl::MutexLock lock(&mutex_);
    for (size_t i = 0; i < labels_.size(); ++i) {
      spec.axes[layout_->growing_axes()[i]].labels = labels_[i].keys();
    }
    for (uint64_t number = 0; number < blocks_.size(); ++number) {
      if (!blocks_[number].committed) continue;
      committed.shape.blocks.push_back(blocks_[number].labels);
      committed.numbers.push_back(number);
    }
  }
  SortLabels(spec);
  BF_ASSIGN_OR_RETURN(committed.shape.layout, Layout::Create(std::move(spec)));
  return committed;
}

uint64_t BlockDirectory::committed_count() const {
  const absl::MutexLock lock(&mutex_);
  return committed_count_;
}

}  // namespace binfleet
