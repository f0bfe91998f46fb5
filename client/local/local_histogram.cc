#include "client/local/local_histogram.h"

#include <algorithm>
#include <functional>
#include <iterator>

#include "client/book.h"
#include "client/local/staged_fills.h"
#include "core/cell_memory.h"
#include "core/growing_bins.h"
#include "core/plan.h"
#include "core/precision.h"
#include "core/status.h"
#include "core/variance.h"

namespace binfleet {
namespace {

constexpr size_t kBinnedWeights = size_t{1} << 20;

// Whole blocks fill fastest, so they are allocated wherever that wastes little: while a histogram
// is this small, by a fill with an entry for every so many cells, and once the lists and tiles of
// its only block take such a share of it.
constexpr uint64_t kMaxSmallBytes = uint64_t{4} << 20;
constexpr uint64_t kMaxCellsPerEntry = 8;
constexpr uint64_t kMaxBytesPerStoredByte = 4;
// A result that is not small also has to be at most this many times as large as its operands.
constexpr uint64_t kMaxCellsPerOperandCell = 2;

bool WholeBlocksPay(const HybridStore& store, uint64_t blocks, uint64_t entries) {
  const Layout& layout = store.layout();
  const uint64_t cells = blocks * layout.cells_per_block();
  const uint64_t bytes = SaturatedProduct(cells, layout.cell_bytes());
  return IsAlwaysDense(layout) || SaturatedSum(store.bytes(), bytes) <= kMaxSmallBytes ||
         cells / kMaxCellsPerEntry <= entries ||
         (!layout.grows() && bytes / kMaxBytesPerStoredByte <= store.bytes());
}

// The numbers that blocks have or will get. A new block is recorded only once there is room.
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

struct CellCount {
  uint64_t cells = 0;
  uint64_t tiles = 0;  // At most.
  uint64_t magnitude = 0;
};

// Also checks that the cells lie in this many blocks.
absl::StatusOr<CellCount> CountGiven(const Layout& layout, uint64_t blocks,
                                     std::span<const Sums> cells) {
  const uint64_t end = blocks * layout.cells_per_block();
  CellCount count;
  uint64_t latest_tile = UINT64_MAX;
  for (const Sums& some : cells) {
    uint64_t given = 0;
    for (const Run& run : some.runs) {
      if (run.count == 0 || run.first > end || run.count > end - run.first) {
        return Invalid("a run of cells lies outside the blocks");
      }
      given = SaturatedSum(given, run.count);
      const uint64_t first_tile = run.first >> layout.tile_shift();
      count.tiles += first_tile == latest_tile ? 0 : 1;
      latest_tile = (run.first + run.count - 1) >> layout.tile_shift();
      count.tiles += latest_tile - first_tile;
    }
    if (SaturatedProduct(given, layout.cell_words()) != some.words.size()) {
      return Invalid("the runs and the cells differ in length");
    }
    count.cells += given;
    BF_ASSIGN_OR_RETURN(const uint64_t magnitude, MagnitudeOfCells(layout.storage(), some.words));
    BF_ASSIGN_OR_RETURN(count.magnitude, AddMagnitudes(count.magnitude, magnitude));
  }
  return count;
}

}  // namespace

absl::StatusOr<LocalHistogram> LocalHistogram::Create(Spec spec, Backend& backend,
                                                      std::span<const Word> cells) {
  const bool weighted = IsNotedWeighted(spec);
  spec.metadata.erase(kVarianceKnown);
  BF_ASSIGN_OR_RETURN(const auto layout, Layout::Create(std::move(spec)));
  BF_ASSIGN_OR_RETURN(auto store, HybridStore::Create(layout, backend));
  LocalHistogram histogram(layout, backend, std::move(store));
  if (cells.empty()) return histogram;
  histogram.weighted_ = weighted;
  histogram.keeps_order_ = true;
  std::vector<Run> bins;
  for (const Axis& axis : layout->axes()) bins.push_back({0, axis.extent()});
  BF_RETURN_IF_ERROR(histogram.Set(bins, cells));
  return histogram;
}

absl::StatusOr<LocalHistogram> LocalHistogram::Create(Spec spec, Backend& backend,
                                                      std::span<const BlockLabels> blocks,
                                                      std::span<const Sums> cells) {
  const bool weighted = IsNotedWeighted(spec);
  BF_ASSIGN_OR_RETURN(LocalHistogram histogram, Create(std::move(spec), backend));
  const Layout& layout = *histogram.layout_;
  histogram.weighted_ = weighted;
  histogram.keeps_order_ = true;
  std::vector<uint64_t> numbers;
  for (const BlockLabels& labels : blocks) {
    BF_RETURN_IF_ERROR(layout.CheckBlock(labels));
    numbers.push_back(histogram.blocks_.Number(labels));
  }
  if (histogram.blocks_.size() != blocks.size() || blocks.size() > layout.max_blocks()) {
    return Invalid("a label combination is given twice, or there are too many");
  }
  BF_ASSIGN_OR_RETURN(const CellCount count, CountGiven(layout, blocks.size(), cells));
  histogram.magnitude_ = count.magnitude;
  histogram.entries_ = count.cells;
  BF_RETURN_IF_ERROR(histogram.MakeRoom(numbers, count.cells, [&] { return count.tiles; }));
  for (const Sums& some : cells) BF_RETURN_IF_ERROR(histogram.store_->Add(some));
  return histogram;
}

absl::StatusOr<std::optional<LocalHistogram>> LocalHistogram::CreateDense(
    const Shape& shape, uint64_t entries, std::span<const size_t> order, Backend& backend) {
  const uint64_t bytes = SaturatedProduct(shape.cells(), shape.layout->cell_bytes());
  if (bytes > kMaxSmallBytes && (shape.cells() / kMaxCellsPerEntry > entries ||
                                 shape.cells() / kMaxCellsPerOperandCell > shape.stored_cells)) {
    return std::nullopt;
  }
  BF_ASSIGN_OR_RETURN(LocalHistogram result, Create(InOrder(shape.layout->spec(), order), backend));
  result.weighted_ = IsNotedWeighted(shape.layout->spec());
  result.keeps_order_ = true;
  result.entries_ = std::min(entries, shape.cells());
  const std::vector<size_t>& growing = shape.layout->growing_axes();
  std::vector<uint64_t> numbers;
  for (const BlockLabels& labels : shape.blocks) {
    BlockLabels ordered;
    for (const size_t axis : result.layout_->growing_axes()) {
      ordered.push_back(labels[std::ranges::find(growing, order[axis]) - growing.begin()]);
    }
    numbers.push_back(result.blocks_.Number(ordered));
  }
  const absl::Status reserved = result.store_->ReserveBlocks(numbers);
  if (absl::IsResourceExhausted(reserved)) return std::nullopt;
  BF_RETURN_IF_ERROR(reserved);
  return result;
}

LocalHistogram::LocalHistogram(std::shared_ptr<const Layout> layout, Backend& backend,
                               std::unique_ptr<HybridStore> store)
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
  const uint64_t filled = CountFilled(cells, layout_->cell_words());
  BF_RETURN_IF_ERROR(MakeRoom(numbers, filled, [filled] { return filled; }));
  for (const BlockLabels& labels : blocks) blocks_.Number(labels);
  magnitude_ = magnitude;
  entries_ = SaturatedSum(entries_, filled);
  return store_->Set({runs, cells});
}

absl::Status LocalHistogram::Add(const Fill& fill) {
  BF_ASSIGN_OR_RETURN(ResolvedFill resolved,
                      backend_->Resolve(*layout_, fill, /*stays_on_device=*/true));
  if (resolved.events().rows == 0) return absl::OkStatus();
  BF_ASSIGN_OR_RETURN(const uint64_t magnitude, AddMagnitudes(magnitude_, resolved.magnitude()));
  BF_RETURN_IF_ERROR(CheckRoomForBlocks(*layout_, blocks_, resolved));
  Precision precision(layout_->spec());
  BF_RETURN_IF_ERROR(precision.AddFill(resolved, std::bind_front(&Backend::Fetch, backend_)));
  BF_RETURN_IF_ERROR(precision.Check());

  const auto [numbers, new_blocks] = ProposeNumbers(blocks_, resolved.blocks());
  resolved.Renumber(numbers);
  const Events& events = resolved.events();
  const uint64_t entries = events.rows * events.width;
  BF_RETURN_IF_ERROR(MakeRoom(numbers, entries, [&] { return CountNewTiles(events); }));
  for (const BlockLabels& labels : resolved.blocks()) blocks_.Number(labels);
  magnitude_ = magnitude;
  entries_ = SaturatedSum(entries_, entries);
  weighted_ = weighted_ || events.weight.present();
  return store_->Fill(events);
}

absl::Status LocalHistogram::CheckRoom(const StagedFills& fills, uint64_t& growth) const {
  BF_RETURN_IF_ERROR(AddMagnitudes(magnitude_, fills.magnitude()).status());
  const auto [numbers, new_blocks] = ProposeNumbers(blocks_, fills.blocks());
  if (blocks_.size() + new_blocks > layout_->max_blocks()) {
    return absl::ResourceExhaustedError("there are too many label combinations");
  }
  growth = SaturatedSum(growth, SaturatedSum(fills.MaxBytes(), store_->deferred_bytes()));
  return backend_->CheckRoom(growth);
}

absl::Status LocalHistogram::Add(const StagedFills& fills) {
  std::vector<uint64_t> numbers;
  numbers.reserve(fills.blocks().size());
  for (const BlockLabels& labels : fills.blocks()) numbers.push_back(blocks_.Number(labels));
  magnitude_ += fills.magnitude();
  entries_ = SaturatedSum(entries_, fills.MaxBytes() / layout_->cell_bytes());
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
  return store_->ReadAll(blocks_.size() * layout_->cells_per_block(),
                         [&sink](const Sums& cells) { return sink.OnCells(cells); });
}

absl::Status LocalHistogram::MakeRoom(std::span<const uint64_t> blocks, uint64_t entries,
                                      absl::FunctionRef<absl::StatusOr<uint64_t>()> count_tiles) {
  std::vector<uint64_t> partial;
  std::ranges::copy_if(blocks, std::back_inserter(partial),
                       [this](uint64_t block) { return !store_->HasWholeBlock(block); });
  if (partial.empty()) return absl::OkStatus();
  const uint64_t tiles = partial.size() * (layout_->cells_per_block() / layout_->tile_cells() + 2);
  if (WholeBlocksPay(*store_, partial.size(), entries)) {
    absl::Status reserved = store_->ReserveBlocks(partial);
    if (!absl::IsResourceExhausted(reserved) || IsAlwaysDense(*layout_)) return reserved;
  }
  if (store_->CheckRoom(MaxGrowth(*layout_, entries, tiles)).ok()) return absl::OkStatus();
  // Rows that crowd into few tiles need less, but finding those bins the rows twice.
  BF_ASSIGN_OR_RETURN(const uint64_t touched, count_tiles());
  return store_->CheckRoom(MaxGrowth(*layout_, entries, touched));
}

absl::StatusOr<uint64_t> LocalHistogram::CountNewTiles(const Events& events) const {
  TileSet tiles;
  const size_t step = std::max<size_t>(kBinnedWeights / events.width, 1);
  const uint64_t max_tiles = backend_->memory_budget() / layout_->tile_bytes();
  std::vector<uint64_t> cells;
  std::vector<uint32_t> groups;
  for (size_t first = 0; first < events.rows; first += step) {
    Events chunk = events.Slice(first, std::min(step, events.rows - first));
    if (chunk.group.on_device) {
      groups.resize(chunk.rows);
      BF_RETURN_IF_ERROR(backend_->Fetch(chunk.group, groups.data()));
      chunk.group = groups;
    }
    cells.resize(chunk.rows);
    BF_RETURN_IF_ERROR(backend_->Bin(*layout_, chunk, cells));
    chunk.ToCells(cells);
    for (const uint64_t cell : cells) {
      const uint64_t tile = cell >> layout_->tile_shift();
      if (cell != kDropped && !store_->tiles().Contains(tile)) tiles.Insert(tile);
    }
    if (tiles.CountAtLeast() > max_tiles) return events.rows * events.width;
  }
  return tiles.Count();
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
