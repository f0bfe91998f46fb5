#ifndef BINFLEET_KERNELS_SPARSE_CELL_PAGES_H_
#define BINFLEET_KERNELS_SPARSE_CELL_PAGES_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/layout.h"
#include "kernels/cell_list.h"
#include "kernels/sparse/dense_tiles.h"
#include "kernels/sparse/sparse_cells.h"

namespace binfleet {

// The filled cells of a histogram that lie in no dense tile, in pages that each cover a stretch of
// whole tiles. A page is a sorted list, and then a tail of entries in their order of arrival. When
// the tail is full the two are merged, and tiles with MinDenseCells become dense.
//
// So the pages never take more than ListedCellBytes for each distinct cell, and their working
// memory is a few pages and one batch.
class CellPages {
 public:
  // `layout` and `dense` must outlive it.
  CellPages(const Layout& layout, std::unique_ptr<ListKernels> kernels, DenseTiles& dense);

  ListKernels& kernels() const { return *kernels_; }
  bool empty() const { return pages_.empty(); }
  uint64_t size() const { return size_; }            // With the tails.
  uint64_t tail_size() const { return tail_size_; }  // These may repeat cells.

  // After an error of these three, cells may be lost.

  // The entries come in any order, and lie in no dense tile.
  absl::Status Add(OwnedList entries);
  // Merges every tail.
  absl::Status Settle();
  // Makes the ascending tiles dense.
  absl::Status Promote(std::span<const uint64_t> tiles);

  // These three need settled pages.

  std::vector<CellList> Lists() const;
  // Up to `limit` of these cells, from the first on. Some may be empty.
  absl::StatusOr<SparseCells> Read(Run cells, size_t limit) const;
  // The runs are ascending. Their cells keep their places.
  absl::Status Zero(std::span<const Run> runs);

 private:
  struct Page {
    uint64_t first = 0;  // The lowest number that belongs here.
    OwnedList cells;
    size_t sorted = 0;
  };

  size_t PageOf(uint64_t cell) const;
  CellList ListOf(size_t page) const;

  // Replaces a page by those that hold its cells and the sorted `entries`, less the tiles that
  // become dense. Those include `forced`.
  absl::Status Rewrite(size_t page, CellList entries, std::span<const uint64_t> forced);
  absl::StatusOr<OwnedList> MergeAll(size_t page, CellList entries) const;
  absl::Status MoveToTiles(std::span<const uint64_t> forced, Run bounds, OwnedList& merged);
  absl::StatusOr<std::vector<Page>> CutIntoPages(CellList merged) const;

  const Layout& layout_;
  const std::unique_ptr<ListKernels> kernels_;
  DenseTiles& dense_;
  const uint64_t end_;       // Above every cell.
  std::vector<Page> pages_;  // Ascending. The first starts at 0.
  uint64_t size_ = 0;
  uint64_t tail_size_ = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_KERNELS_SPARSE_CELL_PAGES_H_
