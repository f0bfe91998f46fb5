#ifndef BINFLEET_KERNELS_SPARSE_HYBRID_STORE_H_
#define BINFLEET_KERNELS_SPARSE_HYBRID_STORE_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "kernels/backend.h"
#include "kernels/sparse/cell_pages.h"
#include "kernels/sparse/dense_tiles.h"
#include "kernels/sparse/sparse_cells.h"

namespace binfleet {

// One piece of a store, on the host: the dense tiles and the listed cells up to `listed.end`.
struct StoredCells {
  std::vector<uint64_t> tiles;
  std::vector<Word> tile_words;
  SparseCells listed;
};

// The cells of one histogram on one device: dense tiles where that pays, and lists elsewhere. It
// grows by no more than MaxGrowth. One thread at a time may use it.
//
// If the device runs out of memory within a change, every later call fails. CheckRoom prevents it.
class HybridStore {
 public:
  // `backend` must outlive it.
  static absl::StatusOr<std::unique_ptr<HybridStore>> Create(std::shared_ptr<const Layout> layout,
                                                             Backend& backend);

  const Layout& layout() const { return *layout_; }
  const TileSet& tiles() const { return dense_.set(); }
  uint64_t tile_count() const { return dense_.count(); }
  uint64_t listed_count() const { return pages_.size(); }
  // The dense tiles that hold any of these cells, ascending. It holds until the next change.
  std::span<const uint64_t> TilesIn(Run cells);

  // An upper bound on its memory, and on that of any other store that is given the same entries.
  uint64_t bytes() const;
  uint64_t listed_bytes() const;  // The lists' part of that.

  // What it may yet take for entries that it has: tails use spare places, which their pages get
  // anew.
  uint64_t deferred_bytes() const;

  // Fails unless it can grow by this much.
  absl::Status CheckRoom(uint64_t bytes) const;

  // Makes the ascending tiles dense, however few cells they have.
  absl::Status Reserve(std::span<const uint64_t> tiles);
  // The same for all tiles of these blocks. Fills within such blocks are the fastest, and do not
  // wait for a GPU. A histogram that does not grow is moved into one piece of memory.
  absl::Status ReserveBlocks(std::span<const uint64_t> blocks);
  bool HasWholeBlock(uint64_t block) const { return whole_blocks_.contains(block); }

  // As those of CellStore, but for any cells.
  absl::Status Fill(const Events& events);
  absl::Status Scatter(const Entries& entries);
  absl::Status Add(const Sums& sums);
  absl::Status Set(const Sums& sums);
  // As that of CellStore, within whole blocks.
  absl::StatusOr<uint64_t> SetRounded(CellRun from, const Restriding& order) {
    return dense_.store().SetRounded(from, order);
  }
  // As Add, for single cells.
  absl::Status Add(std::span<const uint64_t> numbers, std::span<const Word> words);
  // The runs are ascending. Their cells keep their memory.
  absl::Status Zero(std::span<const Run> runs);

  // Finishes the work that changes have put off. Reads do that first; it may make tiles dense.
  absl::Status Settle();

  // About `limit` cells, from the tile of cell `first` on. Listed cells start at `first` itself.
  absl::StatusOr<StoredCells> Read(uint64_t first, size_t limit);
  // Passes on all cells below `end`, piece by piece.
  absl::Status ReadAll(uint64_t end, absl::FunctionRef<absl::Status(const Sums&)> use);
  // As Read, but as one list.
  absl::StatusOr<SparseCells> ReadFilled(uint64_t first, size_t limit);
  // Its parts, for a settled store.
  absl::Status CopyTiles(std::span<const uint64_t> tiles, std::span<Word> out) const {
    return dense_.store().CopyTiles(tiles, out);
  }
  absl::StatusOr<SparseCells> ReadListed(uint64_t first, size_t limit) const;

  // What may add to a window of a projection. It holds until the next change.
  struct Parts {
    bool empty() const { return tiles.empty() && lists.empty(); }
    // Removes and returns about this many cells.
    Parts Take(uint64_t cells, int tile_shift);

    std::vector<uint64_t> tiles;
    std::vector<CellList> lists;
    uint64_t changes = 0;
  };
  // If the ascending `blocks` are given, it looks at no others.
  absl::StatusOr<Parts> Select(const Projection& projection, Run window,
                               std::span<const uint64_t> blocks = {});

  // Whether Select would find anything. It stops at the first.
  absl::StatusOr<bool> Reaches(const Projection& projection, Run window);

  // Adds a window of the parts to `sum`, which is null at first and then Reduced cells of
  // `storage`.
  absl::Status AddTerm(const Parts& parts, const ScaledProjection& term, Storage storage,
                       std::unique_ptr<Scratch>& sum);

 private:
  HybridStore(std::shared_ptr<const Layout> layout, Backend& backend,
              std::unique_ptr<CellStore> store, std::unique_ptr<ListKernels> kernels);

  bool is_complete() const;
  bool HasAllCells(const Events& events) const;

  // Runs a step that uses working lists, and notes if it has lost cells.
  absl::Status Change(absl::FunctionRef<absl::Status()> step);
  absl::Status AddListed(absl::StatusOr<OwnedList> entries);
  absl::Status AddSums(const Sums& sums, bool overwrites);
  absl::Status Flatten(std::span<const uint64_t> tiles);
  // The two ways of AddTerm.
  absl::Status AddInPlace(SourceCells source, const ScaledProjection& term, Storage storage,
                          std::unique_ptr<Scratch>& sum);
  absl::Status ProjectAndAdd(SourceCells source, const ScaledProjection& term, Storage storage,
                             std::unique_ptr<Scratch>& sum);

  const std::shared_ptr<const Layout> layout_;
  Backend& backend_;
  DenseTiles dense_;
  CellPages pages_;
  absl::flat_hash_set<uint64_t> whole_blocks_;
  uint64_t changes_ = 0;
  absl::Status health_;
};

}  // namespace binfleet

#endif  // BINFLEET_KERNELS_SPARSE_HYBRID_STORE_H_
