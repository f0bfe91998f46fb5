#include "client/dense_accumulator.h"

#include <algorithm>
#include <vector>

#include "core/status.h"

namespace binfleet {
namespace {

constexpr size_t kReadBytes = size_t{4} << 20;

}  // namespace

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
  const uint64_t cells = layout_->cells_per_block();
  TileSet touched;
  for (const uint64_t block : blocks) {
    touched.InsertCells({block * cells, cells}, layout_->tile_shift());
  }
  const std::vector<uint64_t> added = touched.Without(tiles_);
  BF_RETURN_IF_ERROR(store_->Reserve(added));
  blocks_.insert(blocks.begin(), blocks.end());
  tiles_.Merge(touched);
  bytes_ += added.size() * layout_->tile_bytes();
  return absl::OkStatus();
}

absl::Status DenseAccumulator::Read(const CellSink& sink) const {
  const std::vector<uint64_t> tiles = tiles_.Sorted();
  const size_t step = kReadBytes / layout_->tile_bytes();
  std::vector<Word> words;
  for (size_t first = 0; first < tiles.size(); first += step) {
    const auto some = std::span(tiles).subspan(first, std::min(step, tiles.size() - first));
    BF_ASSIGN_OR_RETURN(const std::unique_ptr<Scratch> scratch, store_->Gather(some));
    words.resize(scratch->words());
    BF_RETURN_IF_ERROR(scratch->Read(0, words));
    for (size_t i = 0; i < some.size(); ++i) {
      BF_RETURN_IF_ERROR(
          sink(some[i] << layout_->tile_shift(),
               std::span(words).subspan(i * layout_->tile_words(), layout_->tile_words())));
    }
  }
  return absl::OkStatus();
}

}  // namespace binfleet
