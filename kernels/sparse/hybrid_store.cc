// How a HybridStore changes. hybrid_store_read.cc has the reads.
#include "kernels/sparse/hybrid_store.h"

#include <algorithm>
#include <utility>

#include "core/cell_memory.h"
#include "core/tile_lists.h"

namespace binfleet {
namespace {

constexpr size_t kHostBytes = size_t{4} << 20;

// Calls `visit` with each part of the sums that lies in one tile, and with its words.
template <typename Visitor>
void ForEachTilePart(const Sums& sums, const Layout& layout, const Visitor& visit) {
  std::span<const Word> rest = sums.words;
  for (Run run : sums.runs) {
    while (run.count > 0) {
      const uint64_t count =
          std::min(run.count, layout.tile_cells() - (run.first & (layout.tile_cells() - 1)));
      visit(Run{run.first, count}, rest.first(count * layout.cell_words()));
      rest = rest.subspan(count * layout.cell_words());
      run = {run.first + count, run.count - count};
    }
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<HybridStore>> HybridStore::Create(
    std::shared_ptr<const Layout> layout, Backend& backend) {
  BF_ASSIGN_OR_RETURN(std::unique_ptr<CellStore> store, backend.NewStore(layout));
  std::unique_ptr<ListKernels> kernels = backend.NewListKernels(layout->storage());
  return std::unique_ptr<HybridStore>(
      new HybridStore(std::move(layout), backend, std::move(store), std::move(kernels)));
}

HybridStore::HybridStore(std::shared_ptr<const Layout> layout, Backend& backend,
                         std::unique_ptr<CellStore> store, std::unique_ptr<ListKernels> kernels)
    : layout_(std::move(layout)),
      backend_(backend),
      dense_(std::move(store)),
      pages_(*layout_, std::move(kernels), dense_) {}

uint64_t HybridStore::bytes() const {
  return dense_.count() * layout_->tile_bytes() + listed_bytes();
}

uint64_t HybridStore::listed_bytes() const { return pages_.size() * ListedCellBytes(*layout_); }

uint64_t HybridStore::deferred_bytes() const {
  return pages_.tail_size() * ListedCellBytes(*layout_);
}

absl::Status HybridStore::CheckRoom(uint64_t bytes) const {
  BF_RETURN_IF_ERROR(health_);
  return backend_.CheckRoom(SaturatedSum(bytes, deferred_bytes()));
}

bool HybridStore::is_complete() const {
  return !layout_->grows() && dense_.count() << layout_->tile_shift() >= layout_->cells_per_block();
}

bool HybridStore::HasAllCells(const Events& events) const {
  if (!layout_->grows()) return is_complete();
  const uint64_t block_cells = layout_->cells_per_block();
  Run known = {0, 0};
  for (const uint64_t base : events.bases) {
    if (base == kDropped || base - known.first < known.count) continue;
    if (!HasWholeBlock(base / block_cells)) return false;
    known = {base - base % block_cells, block_cells};
  }
  return true;
}

absl::Status HybridStore::Change(absl::FunctionRef<absl::Status()> step) {
  BF_RETURN_IF_ERROR(health_);
  const absl::MutexLockMaybe lock(backend_.list_mutex());
  ++changes_;
  absl::Status status = step();
  // Bad input is refused before any cell changes.
  if (!absl::IsInvalidArgument(status)) health_ = Annotate(status, "a change has lost cells");
  return status;
}

absl::Status HybridStore::AddListed(absl::StatusOr<OwnedList> entries) {
  return entries.ok() ? pages_.Add(*std::move(entries)) : entries.status();
}

absl::Status HybridStore::Settle() {
  return pages_.tail_size() == 0 ? health_ : Change([this] { return pages_.Settle(); });
}

absl::Status HybridStore::Reserve(std::span<const uint64_t> tiles) {
  if (!pages_.empty()) return Change([&] { return pages_.Promote(tiles); });
  BF_RETURN_IF_ERROR(health_);
  return dense_.Reserve(tiles);
}

absl::Status HybridStore::ReserveBlocks(std::span<const uint64_t> blocks) {
  const bool flattens = !layout_->grows() && bytes() > 0;
  if (flattens) BF_RETURN_IF_ERROR(CheckRoom(layout_->cells_per_block() * layout_->cell_bytes()));
  TileSet wanted;
  for (const uint64_t block : blocks) InsertBlocks(*layout_, {block, 1}, wanted);
  const std::vector<uint64_t> missing = wanted.Without(dense_.set());
  if (flattens) {
    BF_RETURN_IF_ERROR(Flatten(wanted.Sorted()));
  } else {
    if (!pages_.empty()) BF_RETURN_IF_ERROR(CheckRoom(missing.size() * layout_->tile_bytes()));
    BF_RETURN_IF_ERROR(Reserve(missing));
  }
  whole_blocks_.insert(blocks.begin(), blocks.end());
  return absl::OkStatus();
}

absl::Status HybridStore::Flatten(std::span<const uint64_t> tiles) {
  BF_RETURN_IF_ERROR(Settle());
  BF_ASSIGN_OR_RETURN(std::unique_ptr<CellStore> store, backend_.NewStore(layout_));
  DenseTiles flat(std::move(store));
  BF_RETURN_IF_ERROR(flat.Reserve(tiles));
  std::vector<Word> words;
  for (const auto piece : IntoPieces(dense_.Sorted(), *layout_, kHostBytes)) {
    words.resize(piece.size() * layout_->tile_words());
    BF_RETURN_IF_ERROR(CopyTiles(piece, words));
    BF_RETURN_IF_ERROR(flat.store().Set({RunsOfTiles(piece, *layout_), words}));
  }
  dense_ = std::move(flat);
  return Reserve(tiles);
}

absl::Status HybridStore::Fill(const Events& events) {
  if (events.rows == 0 || events.width == 0) return health_;
  if (HasAllCells(events)) return health_.ok() ? dense_.store().Fill(events) : health_;
  const size_t step = std::max<size_t>(pages_.kernels().batch_cells() / events.width, 1);
  for (size_t first = 0; first < events.rows; first += step) {
    const Events batch = events.Slice(first, std::min(step, events.rows - first));
    BF_RETURN_IF_ERROR(Change([&] { return AddListed(dense_.store().FillOrList(batch)); }));
  }
  return absl::OkStatus();
}

absl::Status HybridStore::Scatter(const Entries& entries) {
  if (is_complete()) return health_.ok() ? dense_.store().Scatter(entries) : health_;
  const size_t step = pages_.kernels().batch_cells();
  for (size_t first = 0; first < entries.cells.size; first += step) {
    const size_t count = std::min(step, entries.cells.size - first);
    const Entries batch = {entries.cells.Slice(first, count), entries.weight.Slice(first, count),
                           entries.sample.Slice(first, count)};
    BF_RETURN_IF_ERROR(Change([&] { return AddListed(dense_.store().ScatterOrList(batch)); }));
  }
  return absl::OkStatus();
}

absl::Status HybridStore::Add(std::span<const uint64_t> numbers, std::span<const Word> words) {
  ListKernels& kernels = pages_.kernels();
  const size_t cell_words = layout_->cell_words();
  for (size_t first = 0; first < numbers.size(); first += kernels.batch_cells()) {
    const size_t count = std::min(kernels.batch_cells(), numbers.size() - first);
    BF_RETURN_IF_ERROR(Change([&]() -> absl::Status {
      OwnedList list = {nullptr, count};
      BF_ASSIGN_OR_RETURN(list.memory, kernels.NewWorkingList(count));
      BF_RETURN_IF_ERROR(kernels.Write(numbers.subspan(first, count),
                                       words.subspan(first * cell_words, count * cell_words),
                                       list.view()));
      if (dense_.count() > 0) {
        BF_ASSIGN_OR_RETURN(list, dense_.store().AddOrList(list.view()));
      }
      return pages_.Add(std::move(list));
    }));
  }
  return absl::OkStatus();
}

absl::Status HybridStore::Add(const Sums& sums) { return AddSums(sums, /*overwrites=*/false); }

absl::Status HybridStore::Set(const Sums& sums) {
  if (!pages_.empty()) {
    std::vector<Run> runs(sums.runs.begin(), sums.runs.end());
    std::ranges::sort(runs, {}, &Run::first);
    BF_RETURN_IF_ERROR(Settle());
    BF_RETURN_IF_ERROR(Change([&] { return pages_.Zero(runs); }));
  }
  return AddSums(sums, /*overwrites=*/true);
}

absl::Status HybridStore::AddSums(const Sums& sums, bool overwrites) {
  BF_RETURN_IF_ERROR(health_);
  const auto write = [&](const Sums& dense) {
    return overwrites ? dense_.store().Set(dense) : dense_.store().Add(dense);
  };
  const int shift = layout_->tile_shift();
  const size_t cell_words = layout_->cell_words();

  // Tiles that these cells alone make dense are spared the way through a list.
  std::vector<uint64_t> full;
  bool all_dense = true;
  ForEachTilePart(sums, *layout_, [&](Run part, std::span<const Word> words) {
    if (tiles().Contains(part.first >> shift)) return;
    if (CountFilled(words, cell_words) >= MinDenseCells(*layout_)) {
      full.push_back(part.first >> shift);
    } else {
      all_dense = false;
    }
  });
  std::ranges::sort(full);
  full.erase(std::unique(full.begin(), full.end()), full.end());
  if (!full.empty()) BF_RETURN_IF_ERROR(Reserve(full));
  if (all_dense) return write(sums);

  std::vector<Run> runs;
  std::vector<Word> run_words;
  SparseCells listed;
  ForEachTilePart(sums, *layout_, [&](Run part, std::span<const Word> words) {
    if (tiles().Contains(part.first >> shift)) {
      runs.push_back(part);
      run_words.insert(run_words.end(), words.begin(), words.end());
      return;
    }
    for (uint64_t i = 0; i < part.count; ++i) {
      const Word* cell = &words[i * cell_words];
      if (IsEmpty(cell, cell_words)) continue;
      listed.numbers.push_back(part.first + i);
      listed.words.insert(listed.words.end(), cell, cell + cell_words);
    }
  });
  if (!runs.empty()) BF_RETURN_IF_ERROR(write({runs, run_words}));
  return Add(listed.numbers, listed.words);
}

absl::Status HybridStore::Zero(std::span<const Run> runs) {
  BF_RETURN_IF_ERROR(Settle());
  if (!pages_.empty()) BF_RETURN_IF_ERROR(Change([&] { return pages_.Zero(runs); }));
  std::vector<Run> parts;
  for (const Run& run : runs) {
    for (const Run& tile : RunsOfTiles(TilesIn(run), *layout_))
      parts.push_back(Intersect(tile, run));
  }
  const size_t step = kHostBytes / layout_->tile_bytes();
  std::vector<Word> zeros;
  for (size_t first = 0; first < parts.size(); first += step) {
    const auto piece = std::span(parts).subspan(first, std::min(step, parts.size() - first));
    uint64_t cells = 0;
    for (const Run& part : piece) cells += part.count;
    zeros.resize(cells * layout_->cell_words());
    BF_RETURN_IF_ERROR(dense_.store().Set({piece, zeros}));
  }
  return absl::OkStatus();
}

}  // namespace binfleet
