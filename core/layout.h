#ifndef BINFLEET_CORE_LAYOUT_H_
#define BINFLEET_CORE_LAYOUT_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "absl/status/statusor.h"
#include "core/binner.h"
#include "core/spec.h"

namespace binfleet {

// A checked Spec, and how its cells are numbered:
//
//   cell = block * cells_per_block() + offset
//
// The offset is in C order over the fixed axes, flow bins included. A block is one combination of
// labels on the growing axes, so no cell moves when an axis grows. Immutable.
class Layout {
 public:
  static absl::StatusOr<std::shared_ptr<const Layout>> Create(Spec spec);

  Layout(const Layout&) = delete;
  Layout& operator=(const Layout&) = delete;

  const Spec& spec() const { return spec_; }
  const std::vector<Axis>& axes() const { return spec_.axes; }
  Storage storage() const { return spec_.storage; }

  // Positions in axes().
  const std::vector<size_t>& fixed_axes() const { return fixed_axes_; }
  const std::vector<size_t>& growing_axes() const { return growing_axes_; }
  bool grows() const { return !growing_axes_.empty(); }

  // One for each fixed axis. Their tables live as long as the layout.
  std::span<const Binner> binners() const { return binners_; }

  uint64_t cells_per_block() const { return cells_per_block_; }
  uint64_t max_blocks() const;

  // `bins` has an element for every axis, but these two use only those of the fixed axes.
  uint64_t OffsetOf(std::span<const uint64_t> bins) const {
    uint64_t offset = 0;
    for (size_t i = 0; i < binners_.size(); ++i)
      offset += bins[fixed_axes_[i]] * binners_[i].stride;
    return offset;
  }
  // Sets the cell's bins, and returns its block.
  uint64_t FindBins(uint64_t cell, std::span<uint64_t> bins) const {
    for (size_t i = binners_.size(); i-- > 0;) {
      const uint64_t extent = binners_[i].extent();
      bins[fixed_axes_[i]] = cell % extent;
      cell /= extent;
    }
    return cell;
  }

  size_t cell_words() const { return CellWords(storage()); }
  size_t cell_bytes() const { return cell_words() * sizeof(Word); }

  // Tile t holds cells [t << tile_shift(), (t + 1) << tile_shift()).
  int tile_shift() const { return tile_shift_; }
  uint64_t tile_cells() const { return uint64_t{1} << tile_shift_; }
  size_t tile_words() const { return tile_cells() * cell_words(); }
  size_t tile_bytes() const { return tile_cells() * cell_bytes(); }

  // The position of the axis with this name.
  absl::StatusOr<size_t> FindAxis(const std::string& name) const;

  // Checks that each position is that of an axis, and that none comes twice.
  absl::Status CheckAxes(std::span<const size_t> positions) const;

  // "axis 'pt'", or "axis 2" where it has no name.
  std::string DescribeAxis(size_t axis) const;

  // The index of a label on a fixed string axis, or the axis's size if it is not listed.
  int64_t LabelIndex(size_t axis, const std::string& label) const;

  // Checks that `labels` can name a block.
  absl::Status CheckBlock(const BlockLabels& labels) const;

 private:
  struct Tables {
    std::vector<Step> steps;
    std::unordered_map<std::string, int64_t> indices;
  };

  explicit Layout(Spec spec) : spec_(std::move(spec)), tables_(spec_.axes.size()) {}

  absl::Status NormalizeAxes();
  absl::Status NumberCells();
  Binner MakeBinner(size_t position);

  Spec spec_;
  std::vector<Tables> tables_;
  std::vector<size_t> fixed_axes_;
  std::vector<size_t> growing_axes_;
  std::vector<Binner> binners_;
  uint64_t cells_per_block_ = 1;
  int tile_shift_ = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_CORE_LAYOUT_H_
