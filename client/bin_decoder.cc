#include "client/bin_decoder.h"

#include <optional>
#include <utility>

namespace binfleet {

BinDecoder::BinDecoder(std::shared_ptr<const Layout> layout) : layout_(std::move(layout)) {
  const std::vector<Axis>& axes = layout_->axes();
  for (const size_t axis : layout_->fixed_axes()) extents_.emplace_back(axes[axis].extent());
  for (const size_t axis : layout_->growing_axes()) labels_.emplace_back(axes[axis]);
}

absl::Status BinDecoder::AddBlocks(std::span<const BlockLabels> blocks) {
  for (const BlockLabels& block : blocks) {
    for (size_t i = 0; i < labels_.size(); ++i) {
      const std::optional<uint64_t> bin = labels_[i].Find(block[i]);
      if (!bin) return absl::InternalError("a block has a label that its axis does not list");
      block_bins_.push_back(*bin);
    }
  }
  return absl::OkStatus();
}

}  // namespace binfleet
