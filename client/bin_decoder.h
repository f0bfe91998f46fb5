#ifndef BINFLEET_CLIENT_BIN_DECODER_H_
#define BINFLEET_CLIENT_BIN_DECODER_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "client/divisor.h"
#include "core/batch.h"
#include "core/growing_bins.h"
#include "core/layout.h"
#include "core/limits.h"
#include "core/status.h"

namespace binfleet {

// Gives the cells of a read's result their bins on all axes, with underflow as bin 0.
class BinDecoder {
 public:
  // The layout's growing axes have all their bins.
  explicit BinDecoder(std::shared_ptr<const Layout> layout);

  const Layout& layout() const { return *layout_; }

  absl::Status AddBlocks(std::span<const BlockLabels> blocks);

  // For a cell of the blocks so far.
  void FindBins(uint64_t cell, std::span<uint64_t> bins) const {
    const std::vector<size_t>& fixed = layout_->fixed_axes();
    for (size_t i = fixed.size(); i-- > 0;) bins[fixed[i]] = extents_[i].TakeRemainder(cell);
    const std::vector<size_t>& growing = layout_->growing_axes();
    for (size_t i = 0; i < growing.size(); ++i) {
      bins[growing[i]] = block_bins_[cell * growing.size() + i];
    }
  }

  // Cuts the cells into rows along the last fixed axis, and calls `visit` with the first bins of
  // each, that axis, and its words.
  template <typename Visit>
  absl::Status ForEachRow(const Sums& cells, const Visit& visit) const {
    const bool any_fixed = !layout_->fixed_axes().empty();
    const size_t axis = any_fixed ? layout_->fixed_axes().back() : 0;
    const uint64_t length = any_fixed ? layout_->binners().back().extent() : 1;
    const size_t cell_words = layout_->cell_words();
    std::array<uint64_t, kMaxAxes> room = {};
    const std::span bins(room.data(), layout_->axes().size());
    const Word* next = cells.words.data();
    for (const Run& run : cells.runs) {
      for (uint64_t done = 0; done < run.count;) {
        FindBins(run.first + done, bins);
        const uint64_t count = std::min(run.count - done, length - (any_fixed ? bins[axis] : 0));
        BF_RETURN_IF_ERROR(visit(bins, axis, std::span(next, count * cell_words)));
        next += count * cell_words;
        done += count;
      }
    }
    return absl::OkStatus();
  }

 private:
  std::shared_ptr<const Layout> layout_;
  std::vector<Divisor> extents_;      // Of the fixed axes.
  std::vector<BinFinder> labels_;     // Of the growing axes.
  std::vector<uint64_t> block_bins_;  // Each block's bins on those.
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_BIN_DECODER_H_
