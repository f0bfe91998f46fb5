#include "client/local/local_histogram.h"

#include <algorithm>
#include <functional>

#include "client/book.h"
#include "client/dense_accumulator.h"
#include "client/local/staged_fills.h"
#include "core/growing_bins.h"
#include "core/precision.h"
#include "core/status.h"
#include "core/tile_lists.h"
#include "core/variance.h"

namespace binfleet {
namespace {

constexpr size_t kBinnedWeights = size_t{1} << 20;
constexpr uint64_t kMaxWholeGrowingBlockBytes = uint64_t{64} << 20;

// Blocks that are allocated whole fill fastest. Larger blocks get only the tiles that rows touch,
// and finding those bins the rows twice.
bool TakesWholeBlocks(const Layout& layout, const Backend& backend) {
  const uint64_t limit = layout.grows() ? kMaxWholeGrowingBlockBytes : backend.memory_budget() / 2;
  return layout.cells_per_block() <= limit / layout.cell_bytes();
}

// The numbers that blocks have or will get. A new block is recorded only once its tiles are
// reserved.
struct Proposal {
  std::vector<uint64_t> numbers;
  uint64_t new_blocks = 0;
};

Proposal ProposeNumbers(const Numbering<BlockLabels>& present,
                        std::span<const BlockLabels> blocks) {
  Proposal proposal;
  for (const BlockLabels& labels : blocks) {
    const std::optional<uint64_t> known = present.Find(labels);
    proposal.numbers.push_back(known ? *known : present.size() + proposal.new_blocks++);
  }
  return proposal;
}

std::vector<BlockLabels> BlocksOfBox(const Spec& spec, std::span<const Run> bins) {
  std::vector<BlockLabels> blocks = {{}};
  for (size_t axis = 0; axis < bins.size(); ++axis) {
    if (!spec.axes[axis].growth) continue;
    for (const BlockLabels& start : std::exchange(blocks, {})) {
      for (uint64_t i = 0; i < bins[axis].count; ++i) {
        blocks.emplace_back(start).push_back(BinLabel(spec.axes[axis], bins[axis].first + i));
      }
    }
  }
  return blocks;
}

// The cells of a box in these blocks, in C order.
std::vector<Run> CellsOfBox(const Layout& layout, std::span<const uint64_t> blocks,
                            std::span<const Run> bins) {
  std::vector<Run> runs;
  for (const uint64_t block : blocks) runs.push_back({block, 1});
  for (const size_t axis : layout.fixed_axes()) {
    const uint64_t extent = layout.axes()[axis].extent();
    for (const Run& run : std::exchange(runs, {})) {
      if (bins[axis].count == extent) {
        runs.push_back({run.first * extent, run.count * extent});
        continue;
      }
      for (uint64_t row = run.first; row < run.first + run.count; ++row) {
        runs.push_back({row * extent + bins[axis].first, bins[axis].count});
      }
    }
  }
  return runs;
}

}  // namespace

absl::StatusOr<LocalHistogram> LocalHistogram::Create(Spec spec, Backend& backend,
                                                      std::span<const Word> cells) {
  const bool weighted = IsNotedWeighted(spec);
  spec.metadata.erase(kVarianceKnown);
  BF_ASSIGN_OR_RETURN(const auto layout, Layout::Create(std::move(spec)));
  BF_ASSIGN_OR_RETURN(auto store, backend.NewStore(layout));
  LocalHistogram histogram(layout, backend, std::move(store));
  if (cells.empty()) return histogram;
  histogram.weighted_ = weighted;
  histogram.keeps_order_ = true;
  std::vector<Run> bins;
  for (const Axis& axis : layout->axes()) bins.push_back({0, axis.extent()});
  BF_RETURN_IF_ERROR(histogram.Set(bins, cells));
  return histogram;
}

LocalHistogram::LocalHistogram(std::shared_ptr<const Layout> layout, Backend& backend,
                               std::unique_ptr<CellStore> store)
    : layout_(std::move(layout)), backend_(&backend), store_(std::move(store)) {}

absl::Status LocalHistogram::Set(std::span<const Run> bins, std::span<const Word> cells) {
  const Spec present = spec();
  const auto fits = [](const Run& run, const Axis& axis) {
    return run.first <= axis.extent() && run.count <= axis.extent() - run.first;
  };
  if (!std::ranges::equal(bins, present.axes, fits)) {
    return Invalid("the bins do not fit the axes, or a growing axis lists a label twice");
  }
  long double words = layout_->cell_words();  // It cannot wrap round.
  for (const Run& run : bins) words *= run.count;
  if (words != cells.size()) return Invalid("the cells do not match the bins");
  if (cells.empty()) return absl::OkStatus();
  BF_ASSIGN_OR_RETURN(uint64_t magnitude, MagnitudeOfCells(layout_->storage(), cells));
  BF_ASSIGN_OR_RETURN(magnitude, AddMagnitudes(magnitude_, magnitude));

  const std::vector<BlockLabels> blocks = BlocksOfBox(present, bins);
  const auto [numbers, new_blocks] = ProposeNumbers(blocks_, blocks);
  if (blocks_.size() + new_blocks > layout_->max_blocks()) {
    return Invalid("there are too many label combinations");
  }
  const std::vector<Run> runs = CellsOfBox(*layout_, numbers, bins);
  TileSet tiles;
  for (const Run& run : runs) tiles.InsertCells(run, layout_->tile_shift());
  if (TakesWholeBlocks(*layout_, *backend_)) InsertWholeBlocks(new_blocks, tiles);
  BF_RETURN_IF_ERROR(ReserveMissing(*store_, tiles, tiles_).status());
  for (const BlockLabels& labels : blocks) blocks_.Number(labels);
  whole_blocks_ = blocks_.size();
  magnitude_ = magnitude;
  return store_->Set({runs, cells});
}

absl::Status LocalHistogram::Add(const Fill& fill) {
  BF_ASSIGN_OR_RETURN(ResolvedFill resolved, backend_->Resolve(*layout_, fill));
  if (resolved.events().rows == 0) return absl::OkStatus();
  BF_ASSIGN_OR_RETURN(const uint64_t magnitude, AddMagnitudes(magnitude_, resolved.magnitude()));
  BF_RETURN_IF_ERROR(CheckRoomForBlocks(*layout_, blocks_, resolved));
  Precision precision(layout_->spec());
  BF_RETURN_IF_ERROR(precision.AddFill(resolved, std::bind_front(&Backend::Fetch, backend_)));
  BF_RETURN_IF_ERROR(precision.Check());

  const auto [numbers, new_blocks] = ProposeNumbers(blocks_, resolved.blocks());
  resolved.Renumber(numbers);
  BF_ASSIGN_OR_RETURN(const TileSet tiles, TouchedTiles(resolved.events(), new_blocks));
  BF_RETURN_IF_ERROR(ReserveMissing(*store_, tiles, tiles_).status());
  for (const BlockLabels& labels : resolved.blocks()) blocks_.Number(labels);
  whole_blocks_ = blocks_.size();
  magnitude_ = magnitude;
  weighted_ = weighted_ || resolved.events().weight.present();
  return store_->Fill(resolved.events());
}

absl::StatusOr<TileSet> LocalHistogram::MakeRoom(const StagedFills& fills) {
  BF_RETURN_IF_ERROR(AddMagnitudes(magnitude_, fills.magnitude()).status());
  const auto [numbers, new_blocks] = ProposeNumbers(blocks_, fills.blocks());
  if (blocks_.size() + new_blocks > layout_->max_blocks()) {
    return absl::ResourceExhaustedError("there are too many label combinations");
  }
  BF_ASSIGN_OR_RETURN(TileSet tiles, fills.TouchedTiles(numbers));
  BF_RETURN_IF_ERROR(store_->Reserve(tiles.Without(tiles_)));
  return tiles;
}

absl::Status LocalHistogram::Add(const StagedFills& fills, const TileSet& tiles) {
  std::vector<uint64_t> numbers;
  numbers.reserve(fills.blocks().size());
  for (const BlockLabels& labels : fills.blocks()) numbers.push_back(blocks_.Number(labels));
  tiles_.Merge(tiles);
  magnitude_ += fills.magnitude();
  weighted_ = weighted_ || fills.weighted();
  return fills.AddTo(*store_, numbers);
}

absl::Status LocalHistogram::Stream(const std::string& name, ReadSink& sink) const {
  Spec present = spec();
  if (weighted_) NoteWeighted(present);
  BF_ASSIGN_OR_RETURN(std::shared_ptr<const Layout> layout, Layout::Create(std::move(present)));
  BF_RETURN_IF_ERROR(sink.OnHistogram(name, std::move(layout)));
  const std::vector<BlockLabels> unlabelled(1);
  BF_RETURN_IF_ERROR(sink.OnBlocks(layout_->grows() ? blocks_.keys() : unlabelled));
  const auto pass_on = [&](uint64_t first, std::span<const Word> words) {
    const Run run = {first, words.size() / layout_->cell_words()};
    return sink.OnCells({{&run, 1}, words});
  };
  return ReadTiles(*store_, *layout_, tiles_, blocks_.size(), pass_on);
}

void LocalHistogram::InsertWholeBlocks(uint64_t new_blocks, TileSet& tiles) const {
  InsertBlocks(*layout_, {whole_blocks_, blocks_.size() + new_blocks - whole_blocks_}, tiles);
}

absl::StatusOr<TileSet> LocalHistogram::TouchedTiles(const Events& events,
                                                     uint64_t new_blocks) const {
  TileSet tiles;
  if (TakesWholeBlocks(*layout_, *backend_)) {
    InsertWholeBlocks(new_blocks, tiles);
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

Spec LocalHistogram::spec() const {
  Spec spec = layout_->spec();
  bool grown = false;
  for (size_t i = 0; i < layout_->growing_axes().size(); ++i) {
    Axis& axis = spec.axes[layout_->growing_axes()[i]];
    if (axis.grows_range()) {
      for (const BlockLabels& block : blocks_.keys()) GrowToLabel(axis, block[i]);
      continue;
    }
    Numbering<Label> labels(axis.labels);
    for (const BlockLabels& block : blocks_.keys()) labels.Number(block[i]);
    grown = grown || labels.size() > axis.labels.size();
    axis.labels = labels.keys();
  }
  if (grown || !keeps_order_) SortLabels(spec);
  return spec;
}

}  // namespace binfleet
