#include "client/dense_accumulator.h"

#include <algorithm>
#include <vector>

#include "core/status.h"
#include "core/tile_lists.h"

namespace binfleet {
namespace {

constexpr size_t kReadBytes = size_t{4} << 20;

}  // namespace

size_t DenseAccumulator::CountMissing(std::span<const uint64_t> blocks) const {
  return std::ranges::count_if(blocks, [this](uint64_t block) { return !blocks_.contains(block); });
}

absl::Status DenseAccumulator::Add(const Events& events, std::span<const uint64_t> blocks) {
  if (CountMissing(blocks) > 0) BF_RETURN_IF_ERROR(Reserve(blocks));
  return tiles_->store().Fill(events);
}

absl::Status DenseAccumulator::Reserve(std::span<const uint64_t> blocks) {
  if (!tiles_) {
    BF_ASSIGN_OR_RETURN(std::unique_ptr<CellStore> store, backend_.NewStore(layout_));
    tiles_.emplace(std::move(store));
  }
  TileSet touched;
  for (const uint64_t block : blocks) InsertBlocks(*layout_, {block, 1}, touched);
  BF_RETURN_IF_ERROR(tiles_->Reserve(touched.Without(tiles_->set())));
  blocks_.insert(blocks.begin(), blocks.end());
  return absl::OkStatus();
}

absl::Status DenseAccumulator::Read(uint64_t blocks, const CellSink& sink) const {
  if (!tiles_) return absl::OkStatus();
  const Layout& layout = *layout_;
  const std::vector<uint64_t> sorted = tiles_->set().Sorted();
  std::vector<Word> words;
  for (const auto piece : IntoPieces(sorted, layout, kReadBytes)) {
    words.resize(piece.size() * layout.tile_words());
    BF_RETURN_IF_ERROR(tiles_->store().CopyTiles(piece, words));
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

}  // namespace binfleet
