#ifndef BINFLEET_CLIENT_HISTOGRAM_H_
#define BINFLEET_CLIENT_HISTOGRAM_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "client/divisor.h"
#include "core/batch.h"
#include "core/growing_bins.h"
#include "core/layout.h"
#include "core/reproducible.h"

namespace binfleet {

// A result in host memory: every cell, in C order over all axes, flow bins included.
struct Histogram {
  size_t cells() const { return words.size() / CellWords(spec.storage); }
  // Double and Int64 cells that were weighted, scaled or subtracted have a variance of NaN.
  CellSummary Summary(size_t cell) const;
  // The number of the cell with these bins, one for each axis. Underflow, if any, is bin 0.
  size_t CellAt(const std::vector<uint64_t>& bins) const;

  // Makes a reproducible histogram an ordinary one, whose sums are the nearest doubles.
  void Round();

  Spec spec;  // Growing axes list all their labels.
  std::vector<Word> words;
};

// Checks an order of the layout's axes. An empty one becomes that which keeps them as they are.
absl::StatusOr<std::vector<size_t>> CompleteOrder(const Layout& layout,
                                                  std::span<const size_t> order);

// Maps the cell numbers of a result, which go block by block, to positions in C order over all
// axes.
class DenseOrder {
 public:
  // Axis order[i] of the layout becomes axis i. An empty order keeps them as they are. Fails if the
  // axes span more cells than 64 bits can number.
  static absl::StatusOr<DenseOrder> Create(std::shared_ptr<const Layout> layout,
                                           std::span<const size_t> order = {});

  const Spec& spec() const { return spec_; }  // With the axes in their new order.
  uint64_t cells() const { return cells_; }

  absl::Status AddBlocks(std::span<const BlockLabels> blocks);

  // Where a cell of the blocks so far belongs, and how many of the cells from there on follow it
  // without a gap.
  Run Place(uint64_t cell) const;

 private:
  struct FixedAxis {
    Divisor extent;
    uint64_t stride;
  };

  DenseOrder() = default;

  std::shared_ptr<const Layout> layout_;
  Spec spec_;
  uint64_t cells_ = 1;
  std::vector<uint64_t> strides_;  // For each axis of the layout.
  std::vector<FixedAxis> fixed_;   // From the last to the first.
  uint64_t contiguous_ = 1;        // Cells of the last fixed axes that keep their order.
  size_t contiguous_axes_ = 0;
  std::vector<BinFinder> labels_;
  std::vector<uint64_t> bases_;
};

// Puts a Histogram together from blocks and cells.
class HistogramBuilder {
 public:
  // Refuses, with RESOURCE_EXHAUSTED, a result that the host has no memory for, beside the
  // `held_bytes` of other results.
  static absl::StatusOr<HistogramBuilder> Create(std::shared_ptr<const Layout> layout,
                                                 std::span<const size_t> order = {},
                                                 uint64_t held_bytes = 0);

  uint64_t bytes() const { return words_.size() * sizeof(Word); }

  absl::Status AddBlocks(std::span<const BlockLabels> blocks) { return order_.AddBlocks(blocks); }
  void SetCells(const Sums& cells);
  Histogram Finish() && { return {order_.spec(), std::move(words_)}; }

 private:
  explicit HistogramBuilder(DenseOrder order);

  DenseOrder order_;
  std::vector<Word> words_;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_HISTOGRAM_H_
