#include "kernels/cpu/tile_table.h"

#include <utility>

#include "core/status.h"
#include "kernels/cpu/tuning.h"

namespace binfleet::cpu {

TileTable::TileTable(const Layout& layout, MemoryBudget& budget)
    : budget_(budget),
      map_{.storage = layout.storage(),
           .cell_words = layout.cell_words(),
           .tile_shift = layout.tile_shift(),
           .sparse = &sparse_} {}

absl::Status TileTable::Reserve(std::span<const uint64_t> tiles) {
  const auto lacks = [&](uint64_t tile) { return map_.Find(tile << map_.tile_shift) == nullptr; };
  const size_t count = std::ranges::count_if(tiles, lacks);
  if (count == 0) return absl::OkStatus();
  const bool flat = reserved_words_ == 0 && tiles.back() == count - 1;
  const size_t tile_words = map_.cell_words << map_.tile_shift;
  BF_ASSIGN_OR_RETURN(Word * words, Allocate(count * tile_words));
  if (flat) {
    map_.flat = words;
    map_.flat_cells = count << map_.tile_shift;
    return absl::OkStatus();
  }
  for (const uint64_t tile : tiles) {
    if (!lacks(tile)) continue;
    sparse_.emplace(tile, words);
    words += tile_words;
  }
  return absl::OkStatus();
}

absl::StatusOr<Word*> TileTable::Allocate(size_t words) {
  BF_RETURN_IF_ERROR(budget_.Take(words * sizeof(Word)));
  if (words > spare_.size()) {
    auto slab = ZeroedWords::Allocate(
        std::max(words, std::min(reserved_words_, kMaxSlabBytes / sizeof(Word))));
    if (!slab.ok()) {
      budget_.Release(words * sizeof(Word));
      return slab.status();
    }
    spare_ = slabs_.emplace_back(*std::move(slab)).words();
  }
  reserved_words_ += words;
  return std::exchange(spare_, spare_.subspan(words)).data();
}

void TileTable::PrepareFor(size_t entries) {
  if (entries * kHugePageBytesPerEntry < reserved_words_ * sizeof(Word)) return;
  for (; huge_slabs_ < slabs_.size(); ++huge_slabs_) slabs_[huge_slabs_].PreferHugePages();
}

}  // namespace binfleet::cpu
