#include "kernels/cuda/tile_table.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/reproducible.h"
#include "kernels/cuda/launch.h"

namespace binfleet::cuda {

TileTable::TileTable(Context& context, const Layout& layout, DeviceArray<uint32_t> missed)
    : context_(context), missed_(std::move(missed)) {
  map_.storage = layout.storage();
  map_.cell_words = layout.cell_words();
  map_.tile_shift = layout.tile_shift();
  map_.missed = missed_.get();
  if (IsFixed(map_.storage)) map_.weight_scale = WeightScale(layout.spec());
}

bool TileTable::Has(uint64_t tile) const {
  return (tile << map_.tile_shift) - map_.flat_first < map_.flat_cells || hashed_.contains(tile);
}

absl::Status TileTable::Reserve(std::span<const uint64_t> tiles) {
  std::vector<uint64_t> lacking;
  for (const uint64_t tile : tiles) {
    if (!Has(tile) && (lacking.empty() || lacking.back() != tile)) lacking.push_back(tile);
  }
  if (lacking.empty()) return absl::OkStatus();
  const size_t count = lacking.size() * tile_words();
  BF_ASSIGN_OR_RETURN(DeviceArray<Word> words, context_.AllocateTiles(count * sizeof(Word)));
  if (absl::Status status = Enter(lacking, words.get()); !status.ok()) {
    context_.Refund(count * sizeof(Word));
    return status;
  }
  Word* begin = words.get();
  Word* end = begin + count;
  if (!memory_.empty()) {
    begin = std::min(begin, memory_.data(), std::less());
    end = std::max(end, memory_.data() + memory_.size(), std::less());
  }
  memory_ = {begin, end};
  allocations_.push_back(std::move(words));
  tiles_.insert(tiles_.end(), lacking.begin(), lacking.end());
  lowest_ = std::min(lowest_, lacking.front());
  highest_ = std::max(highest_, lacking.back());
  return absl::OkStatus();
}

absl::Status TileTable::Enter(std::span<const uint64_t> tiles, Word* words) {
  if (tiles_.empty() && tiles.back() - tiles.front() + 1 == tiles.size()) {
    map_.flat = words;
    map_.flat_first = tiles.front() << map_.tile_shift;
    map_.flat_cells = tiles.size() << map_.tile_shift;
    return absl::OkStatus();
  }
  BF_RETURN_IF_ERROR(GrowSlots(hashed_.size() + tiles.size()));
  std::vector<TileSlot> slots(tiles.size());
  for (size_t i = 0; i < tiles.size(); ++i) slots[i] = {tiles[i], words + i * tile_words()};
  BF_ASSIGN_OR_RETURN(const auto uploaded, context_.Upload<TileSlot>(slots));
  BF_RETURN_IF_CUDA_ERROR(LaunchInsert(context_.gpu(), uploaded.get(), slots.size(), map_));
  hashed_.insert(tiles.begin(), tiles.end());
  return absl::OkStatus();
}

// The table stays at most half full, which keeps probes short and makes them end.
absl::Status TileTable::GrowSlots(size_t tiles) {
  CellMap grown = map_;
  grown.slot_bits = static_cast<int>(std::bit_width(2 * tiles - 1));
  if (grown.slot_bits <= map_.slot_bits) return absl::OkStatus();
  BF_ASSIGN_OR_RETURN(auto slots,
                      context_.working().AllocateZeros<TileSlot>(size_t{1} << grown.slot_bits));
  grown.slots = slots.get();
  if (slots_ != nullptr) {
    BF_RETURN_IF_CUDA_ERROR(
        LaunchInsert(context_.gpu(), slots_.get(), size_t{1} << map_.slot_bits, grown));
  }
  slots_ = std::move(slots);
  map_ = grown;
  return absl::OkStatus();
}

absl::Status TileTable::CheckMisses() {
  uint32_t missed = 0;
  BF_RETURN_IF_ERROR(context_.Download(&missed, missed_.get(), sizeof(missed)));
  if (missed == 0) return absl::OkStatus();
  BF_RETURN_IF_CUDA_ERROR(cudaMemsetAsync(missed_.get(), 0, sizeof(missed), context_.gpu().stream));
  return absl::InternalError("a fill touched a cell whose tile was not reserved");
}

std::span<const uint64_t> TileTable::SortedTiles() {
  const auto unsorted = tiles_.begin() + static_cast<ptrdiff_t>(sorted_);
  std::sort(unsorted, tiles_.end());
  std::inplace_merge(tiles_.begin(), unsorted, tiles_.end());
  sorted_ = tiles_.size();
  return tiles_;
}

Run TileTable::cells() const {
  if (tiles_.empty()) return {0, 0};
  return {lowest_ << map_.tile_shift, (highest_ - lowest_ + 1) << map_.tile_shift};
}

}  // namespace binfleet::cuda
