#include "client/local_histogram.h"

#include <algorithm>

#include "core/status.h"

namespace binfleet {
namespace {

constexpr size_t kBinnedWeights = size_t{1} << 20;
constexpr uint64_t kMaxWholeGrowingBlockBytes = uint64_t{64} << 20;

// Whole blocks fill fastest. In larger ones memory follows the tiles that are touched, and to find
// those the rows are binned twice.
bool TakesWholeBlocks(const Layout& layout, const Backend& backend) {
  const uint64_t limit = layout.grows() ? kMaxWholeGrowingBlockBytes : backend.memory_budget() / 2;
  return layout.cells_per_block() <= limit / layout.cell_bytes();
}

std::vector<BlockLabels> AllBlocks(const Layout& layout) {
  std::vector<BlockLabels> blocks = {{}};
  for (const size_t axis : layout.growing_axes()) {
    for (const BlockLabels& start : std::exchange(blocks, {})) {
      for (const Label& label : layout.axes()[axis].labels) {
        blocks.emplace_back(start).push_back(label);
      }
    }
  }
  return blocks;
}

}  // namespace

absl::StatusOr<LocalHistogram> LocalHistogram::Create(Spec spec, Backend& backend,
                                                      std::span<const Word> cells) {
  BF_ASSIGN_OR_RETURN(const auto layout, Layout::Create(std::move(spec)));
  BF_ASSIGN_OR_RETURN(auto store, backend.NewStore(layout));
  LocalHistogram histogram(layout, backend, std::move(store));
  if (!cells.empty()) BF_RETURN_IF_ERROR(histogram.Load(cells));
  return histogram;
}

LocalHistogram::LocalHistogram(std::shared_ptr<const Layout> layout, Backend& backend,
                               std::unique_ptr<CellStore> store)
    : layout_(std::move(layout)), backend_(&backend), store_(std::move(store)) {}

absl::Status LocalHistogram::Load(std::span<const Word> cells) {
  for (const BlockLabels& labels : AllBlocks(*layout_)) blocks_.Number(labels);
  const Run all = {0, blocks_.size() * layout_->cells_per_block()};
  if (cells.size() != all.count * layout_->cell_words()) {
    return Invalid("the cells do not match the axes, or a growing axis lists a label twice");
  }
  if (layout_->storage() == Storage::kInt64) {
    const Column counts(ColumnType::kInt64, cells.data(), cells.size());
    BF_ASSIGN_OR_RETURN(magnitude_, WeightMagnitude(counts, cells.size()));
  }
  TileSet tiles;
  tiles.InsertCells(all, layout_->tile_shift());
  BF_RETURN_IF_ERROR(Reserve(tiles));
  return store_->Add({{&all, 1}, cells});
}

absl::Status LocalHistogram::Add(const Fill& fill) {
  BF_ASSIGN_OR_RETURN(ResolvedFill resolved, backend_->Resolve(*layout_, fill));
  if (resolved.events().rows == 0) return absl::OkStatus();
  BF_ASSIGN_OR_RETURN(const uint64_t magnitude, AddMagnitudes(magnitude_, resolved.magnitude()));
  BF_RETURN_IF_ERROR(CheckRoomForBlocks(*layout_, blocks_, resolved));

  // New labels are taken in only once their tiles are there.
  std::vector<uint64_t> numbers;
  uint64_t new_blocks = 0;
  for (const BlockLabels& labels : resolved.blocks()) {
    const std::optional<uint64_t> known = blocks_.Find(labels);
    numbers.push_back(known ? *known : blocks_.size() + new_blocks++);
  }
  resolved.Renumber(numbers);
  BF_ASSIGN_OR_RETURN(const TileSet tiles, TouchedTiles(resolved.events(), new_blocks));
  BF_RETURN_IF_ERROR(Reserve(tiles));
  for (const BlockLabels& labels : resolved.blocks()) blocks_.Number(labels);
  magnitude_ = magnitude;
  return store_->Fill(resolved.events());
}

absl::StatusOr<TileSet> LocalHistogram::TouchedTiles(const Events& events,
                                                     uint64_t new_blocks) const {
  TileSet tiles;
  if (TakesWholeBlocks(*layout_, *backend_)) {
    const uint64_t cells = layout_->cells_per_block();
    if (new_blocks > 0) {
      tiles.InsertCells({blocks_.size() * cells, new_blocks * cells}, layout_->tile_shift());
    }
    return tiles;
  }
  const size_t step = std::max<size_t>(kBinnedWeights / events.width, 1);
  std::vector<uint64_t> cells;
  for (size_t first = 0; first < events.rows; first += step) {
    const Events chunk = events.Slice(first, std::min(step, events.rows - first));
    cells.resize(chunk.rows);
    BF_RETURN_IF_ERROR(backend_->Bin(*layout_, chunk, cells));
    chunk.ToCells(cells);
    for (const uint64_t cell : cells) {
      if (cell != kDropped) tiles.Insert(cell >> layout_->tile_shift());
    }
  }
  return tiles;
}

absl::Status LocalHistogram::Reserve(const TileSet& tiles) {
  const std::vector<uint64_t> added = tiles.Without(tiles_);
  if (added.empty()) return absl::OkStatus();
  BF_RETURN_IF_ERROR(store_->Reserve(added));
  tiles_.Merge(tiles);
  return absl::OkStatus();
}

Spec LocalHistogram::spec() const {
  Spec spec = layout_->spec();
  for (size_t i = 0; i < layout_->growing_axes().size(); ++i) {
    Axis& axis = spec.axes[layout_->growing_axes()[i]];
    Numbering<Label> labels(axis.labels);
    for (const BlockLabels& block : blocks_.keys()) labels.Number(block[i]);
    axis.labels = labels.keys();
  }
  return spec;
}

}  // namespace binfleet
