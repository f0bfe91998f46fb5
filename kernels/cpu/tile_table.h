#ifndef BINFLEET_KERNELS_CPU_TILE_TABLE_H_
#define BINFLEET_KERNELS_CPU_TILE_TABLE_H_

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "core/batch.h"
#include "core/layout.h"
#include "kernels/cpu/memory.h"
#include "kernels/memory_budget.h"

namespace binfleet::cpu {

// Where a histogram's cells lie in memory. A view.
struct CellMap {
  // Null if the cell's tile is not reserved.
  Word* Find(uint64_t cell) const {
    if (cell < flat_cells) return flat + cell * cell_words;
    const auto found = sparse->find(cell >> tile_shift);
    return found == sparse->end() ? nullptr : found->second + WithinTile(cell) * cell_words;
  }

  // Cuts `cells` at the ends of tiles, and calls `visit` with each piece.
  template <typename Visitor>
  void ForEachPiece(Run cells, const Visitor& visit) const {
    while (cells.count > 0) {
      const uint64_t count =
          std::min(cells.count, (uint64_t{1} << tile_shift) - WithinTile(cells.first));
      visit(Run{cells.first, count});
      cells = {cells.first + count, cells.count - count};
    }
  }

  uint64_t WithinTile(uint64_t cell) const { return cell & ((uint64_t{1} << tile_shift) - 1); }
  bool is_flat() const { return sparse->empty(); }

  Storage storage = Storage::kDouble;
  size_t cell_words = 0;
  int tile_shift = 0;
  Word* flat = nullptr;  // Cells 0..flat_cells-1, which need no look-up.
  uint64_t flat_cells = 0;
  const absl::flat_hash_map<uint64_t, Word*>* sparse = nullptr;  // The other tiles.
};

// Owns the tiles of one histogram. They never move.
class TileTable {
 public:
  TileTable(const Layout& layout, MemoryBudget& budget);
  ~TileTable() { budget_.Release(reserved_words_ * sizeof(Word)); }

  TileTable(const TileTable&) = delete;
  TileTable& operator=(const TileTable&) = delete;

  // As CellStore::Reserve.
  absl::Status Reserve(std::span<const uint64_t> tiles);

  // Readies the memory for a batch of this size.
  void PrepareFor(size_t entries);

  const CellMap& map() const { return map_; }

 private:
  absl::StatusOr<Word*> Allocate(size_t words);

  MemoryBudget& budget_;
  absl::flat_hash_map<uint64_t, Word*> sparse_;
  CellMap map_;
  std::vector<ZeroedWords> slabs_;
  std::span<Word> spare_;  // What is left of the last slab.
  size_t reserved_words_ = 0;
  size_t huge_slabs_ = 0;  // How many have been asked for huge pages.
};

}  // namespace binfleet::cpu

#endif  // BINFLEET_KERNELS_CPU_TILE_TABLE_H_
