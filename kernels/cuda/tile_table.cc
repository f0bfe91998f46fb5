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

  const absl::MutexLock lock(&context_.tiles().address_mutex());
  Extent extent;
  BF_ASSIGN_OR_RETURN(extent.memory,
                      context_.tiles().AllocateTiles(lacking.size() * tile_words() * sizeof(Word)));
  const bool flat = count_ == 0 && lacking.back() - lacking.front() + 1 == lacking.size();
  if (!flat) {
    extent.hashed = lacking;
    BF_RETURN_IF_ERROR(GrowSlots(hashed_.size() + lacking.size()));
  }
  BF_RETURN_IF_ERROR(RefreshAddresses());
  if (absl::Status status = Enter({&extent, 1}); !status.ok()) {
    entered_at_.reset();
    return status;
  }
  if (flat) {
    map_.flat_first = lacking.front() << map_.tile_shift;
    map_.flat_cells = lacking.size() << map_.tile_shift;
  }
  hashed_.insert(extent.hashed.begin(), extent.hashed.end());
  extents_.push_back(std::move(extent));
  count_ += lacking.size();
  lowest_ = std::min(lowest_, lacking.front());
  highest_ = std::max(highest_, lacking.back());
  return absl::OkStatus();
}

absl::Status TileTable::WithAddresses(absl::FunctionRef<absl::Status()> queue) {
  const absl::ReaderMutexLock lock(&context_.tiles().address_mutex());
  BF_RETURN_IF_ERROR(RefreshAddresses());
  return queue();
}

// The table stays at most half full, which keeps probes short and makes them end.
absl::Status TileTable::GrowSlots(size_t tiles) {
  const auto bits = static_cast<int>(std::bit_width(2 * tiles - 1));
  if (bits <= map_.slot_bits) return absl::OkStatus();
  BF_ASSIGN_OR_RETURN(slots_, context_.tiles().AllocateTable(sizeof(TileSlot) << bits));
  map_.slot_bits = bits;
  entered_at_.reset();
  return absl::OkStatus();
}

absl::Status TileTable::RefreshAddresses() {
  if (entered_at_ == context_.tiles().compactions()) return absl::OkStatus();
  memory_ = {};
  if (slots_ != nullptr) {
    map_.slots = slots_->data<TileSlot>();
    BF_RETURN_IF_CUDA_ERROR(cudaMemsetAsync(map_.slots, 0, slots_->bytes(), context_.gpu().stream));
  }
  BF_RETURN_IF_ERROR(Enter(extents_));
  entered_at_ = context_.tiles().compactions();
  return absl::OkStatus();
}

absl::Status TileTable::Enter(std::span<const Extent> extents) {
  std::vector<TileSlot> slots;
  for (const Extent& extent : extents) {
    Word* begin = extent.memory->data<Word>();
    Word* end = begin + extent.memory->bytes() / sizeof(Word);
    if (extent.hashed.empty()) map_.flat = begin;
    for (size_t i = 0; i < extent.hashed.size(); ++i) {
      slots.push_back({extent.hashed[i], begin + i * tile_words()});
    }
    if (!memory_.empty()) {
      begin = std::min(begin, memory_.data(), std::less());
      end = std::max(end, memory_.data() + memory_.size(), std::less());
    }
    memory_ = {begin, end};
  }
  return context_.uploader().SendInChunks<TileSlot>(
      slots, [&](std::span<const TileSlot> chunk, size_t /*first*/) {
        return BF_CUDA_STATUS(LaunchInsert(context_.gpu(), chunk.data(), chunk.size(), map_));
      });
}

absl::Status TileTable::CheckMisses() {
  if (missed_ == nullptr) return context_.Synchronize();
  uint32_t missed = 0;
  BF_RETURN_IF_ERROR(context_.Download(&missed, missed_.get(), sizeof(missed)));
  if (missed == 0) return absl::OkStatus();
  BF_RETURN_IF_CUDA_ERROR(cudaMemsetAsync(missed_.get(), 0, sizeof(missed), context_.gpu().stream));
  return absl::InternalError("a fill touched a cell whose tile was not reserved");
}

Run TileTable::cells() const {
  if (count_ == 0) return {0, 0};
  return {lowest_ << map_.tile_shift, (highest_ - lowest_ + 1) << map_.tile_shift};
}

}  // namespace binfleet::cuda
