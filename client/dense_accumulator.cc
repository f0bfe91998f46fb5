#include "client/dense_accumulator.h"

#include <algorithm>
#include <vector>

#include "core/status.h"
#include "core/tile_lists.h"

namespace binfleet {
namespace {

constexpr size_t kReadBytes = size_t{4} << 20;

}  // namespace

absl::Status ReadTiles(CellStore& store, const Layout& layout, const TileSet& tiles,
                       uint64_t blocks, const CellSink& sink) {
  const std::vector<uint64_t> sorted = tiles.Sorted();
  std::vector<Word> words;
  for (const auto piece : IntoPieces(sorted, layout, kReadBytes)) {
    BF_ASSIGN_OR_RETURN(const std::unique_ptr<Scratch> scratch, store.Gather(piece));
    words.resize(scratch->words());
    BF_RETURN_IF_ERROR(scratch->Read(0, words));
    for (size_t i = 0; i < piece.size(); ++i) {
      const uint64_t first = piece[i] << layout.tile_shift();
      const uint64_t count =
          std::min(layout.tile_cells(), blocks * layout.cells_per_block() - first);
      BF_RETURN_IF_ERROR(sink(
          first, std::span(words).subspan(i * layout.tile_words(), count * layout.cell_words())));
    }
  }
  return absl::OkStatus();
}

size_t DenseAccumulator::CountMissing(std::span<const uint64_t> blocks) const {
  return std::ranges::count_if(blocks, [this](uint64_t block) { return !blocks_.contains(block); });
}

absl::Status DenseAccumulator::Add(const Events& events, std::span<const uint64_t> blocks) {
  if (CountMissing(blocks) > 0) BF_RETURN_IF_ERROR(Reserve(blocks));
  return store_->Fill(events);
}

absl::Status DenseAccumulator::Reserve(std::span<const uint64_t> blocks) {
  if (store_ == nullptr) {
    BF_ASSIGN_OR_RETURN(store_, backend_.NewStore(layout_));
  }
  TileSet touched;
  for (const uint64_t block : blocks) InsertBlocks(*layout_, {block, 1}, touched);
  BF_ASSIGN_OR_RETURN(const size_t added, ReserveMissing(*store_, touched, tiles_));
  blocks_.insert(blocks.begin(), blocks.end());
  bytes_ += added * layout_->tile_bytes();
  return absl::OkStatus();
}

absl::Status DenseAccumulator::Read(uint64_t blocks, const CellSink& sink) const {
  return store_ == nullptr ? absl::OkStatus() : ReadTiles(*store_, *layout_, tiles_, blocks, sink);
}

}  // namespace binfleet
