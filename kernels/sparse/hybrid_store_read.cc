// The reads of HybridStore.
#include <algorithm>
#include <cmath>
#include <iterator>
#include <utility>

#include "core/tile_lists.h"
#include "kernels/projecting.h"
#include "kernels/sparse/hybrid_store.h"

namespace binfleet {
namespace {

void SelectLists(const Projection& projection, Run window, std::span<const CellList> lists,
                 std::vector<CellList>& selected) {
  const auto cells_of = [lists](Run items) {
    const uint64_t first = lists[items.first].bounds.first;
    const Run last = lists[items.first + items.count - 1].bounds;
    return Run{first, last.first + last.count - first};
  };
  SelectStretches(projection, window, lists.size(), cells_of, [&](Run items) {
    std::ranges::copy(lists.subspan(items.first, items.count), std::back_inserter(selected));
  });
}

bool AnyTileReaches(const Projection& projection, Run window, Tiles tiles) {
  const std::span<const uint64_t> numbers = tiles.numbers;
  if (numbers.empty()) return false;
  const Run bounds = projection.Bounds(tiles.Hull());
  const uint64_t inside = Intersect(bounds, window).count;
  if (inside == 0) return false;
  return numbers.size() == 1 || inside == bounds.count ||
         AnyTileReaches(projection, window, {numbers.first(numbers.size() / 2), tiles.shift}) ||
         AnyTileReaches(projection, window, {numbers.subspan(numbers.size() / 2), tiles.shift});
}

// The cells of each stretch of consecutive blocks.
std::vector<Run> CellsOfBlocks(std::span<const uint64_t> blocks, uint64_t block_cells) {
  std::vector<Run> runs;
  for (const uint64_t block : blocks) {
    if (runs.empty() || runs.back().first + runs.back().count != block * block_cells) {
      runs.push_back({block * block_cells, 0});
    }
    runs.back().count += block_cells;
  }
  return runs;
}

// Adding listed cells in place spares several passes over the window. It rounds each product and
// keeps fewer residuals, so it serves only where no product is inexact and no two cells meet.
bool SuitsAddingInPlace(const ScaledProjection& term, Storage storage) {
  return CellFormat::Reduced(storage).compensated && std::abs(term.factors.value) == 1 &&
         std::abs(term.factors.variance) == 1 &&
         term.projection.bases.size() < term.window.count &&  // Or the next test would cost more.
         term.projection.IsOneToOne();
}

}  // namespace

std::span<const uint64_t> HybridStore::TilesIn(Run cells) {
  if (cells.count == 0) return {};
  const int shift = layout_->tile_shift();
  const std::span<const uint64_t> tiles = dense_.Sorted();
  return {std::ranges::lower_bound(tiles, cells.first >> shift),
          std::ranges::upper_bound(tiles, (cells.first + cells.count - 1) >> shift)};
}

absl::StatusOr<SparseCells> HybridStore::ReadListed(uint64_t first, size_t limit) const {
  const absl::MutexLockMaybe lock(pages_.empty() ? nullptr : backend_.list_mutex());
  return pages_.Read({first, kNoEnd - first}, limit);
}

absl::StatusOr<StoredCells> HybridStore::Read(uint64_t first, size_t limit) {
  BF_RETURN_IF_ERROR(Settle());
  const int shift = layout_->tile_shift();
  const std::span<const uint64_t> later = TilesIn({first, kNoEnd - first});
  const size_t max_tiles = std::max<size_t>(limit >> shift, 1);
  const uint64_t end = later.size() > max_tiles ? later[max_tiles] << shift : kNoEnd;

  StoredCells piece;
  {
    const absl::MutexLockMaybe lock(pages_.empty() ? nullptr : backend_.list_mutex());
    BF_ASSIGN_OR_RETURN(piece.listed, pages_.Read({first, end - first}, limit));
  }
  const std::span<const uint64_t> tiles = TilesIn({first, piece.listed.end - first});
  piece.tiles.assign(tiles.begin(), tiles.end());
  piece.tile_words.resize(tiles.size() * layout_->tile_words());
  BF_RETURN_IF_ERROR(CopyTiles(tiles, piece.tile_words));
  return piece;
}

absl::Status HybridStore::ReadAll(uint64_t end, absl::FunctionRef<absl::Status(const Sums&)> use) {
  constexpr size_t kPieceCells = size_t{1} << 17;
  for (uint64_t first = 0; first != kNoEnd;) {
    BF_ASSIGN_OR_RETURN(const StoredCells piece, Read(first, kPieceCells));
    first = piece.listed.end;
    if (!piece.tiles.empty()) {
      std::vector<Run> runs = RunsOfTiles(piece.tiles, *layout_);
      runs.back() = Intersect(runs.back(), {0, end});
      const uint64_t cells = (runs.size() - 1) * layout_->tile_cells() + runs.back().count;
      BF_RETURN_IF_ERROR(
          use({runs, std::span(piece.tile_words).first(cells * layout_->cell_words())}));
    }
    if (piece.listed.numbers.empty()) continue;
    BF_RETURN_IF_ERROR(use({RunsOfSingles(piece.listed.numbers), piece.listed.words}));
  }
  return absl::OkStatus();
}

absl::StatusOr<SparseCells> HybridStore::ReadFilled(uint64_t first, size_t limit) {
  BF_ASSIGN_OR_RETURN(StoredCells stored, Read(first, limit));
  if (stored.tiles.empty()) return std::move(stored.listed);

  const size_t words = layout_->cell_words();
  const SparseCells& listed = stored.listed;
  SparseCells filled = {.end = listed.end};
  const auto append = [&](uint64_t number, const Word* cell) {
    if (number < first || IsEmpty(cell, words)) return;
    filled.numbers.push_back(number);
    filled.words.insert(filled.words.end(), cell, cell + words);
  };
  size_t next = 0;
  const auto append_listed_below = [&](uint64_t end) {
    for (; next < listed.numbers.size() && listed.numbers[next] < end; ++next) {
      append(listed.numbers[next], &listed.words[next * words]);
    }
  };
  const Word* cell = stored.tile_words.data();
  for (const uint64_t tile : stored.tiles) {
    const uint64_t start = tile << layout_->tile_shift();
    append_listed_below(start);
    for (uint64_t i = 0; i < layout_->tile_cells(); ++i, cell += words) append(start + i, cell);
  }
  append_listed_below(kNoEnd);
  return filled;
}

HybridStore::Parts HybridStore::Parts::Take(uint64_t cells, int tile_shift) {
  Parts taken = {.changes = changes};
  const auto kept = tiles.end() - static_cast<ptrdiff_t>(std::min<uint64_t>(
                                      tiles.size(), std::max<uint64_t>(cells >> tile_shift, 1)));
  taken.tiles.assign(kept, tiles.end());
  tiles.erase(kept, tiles.end());
  for (uint64_t count = taken.tiles.size() << tile_shift; count < cells && !lists.empty();) {
    count += taken.lists.emplace_back(lists.back()).count;
    lists.pop_back();
  }
  return taken;
}

absl::StatusOr<HybridStore::Parts> HybridStore::Select(const Projection& projection, Run window,
                                                       std::span<const uint64_t> blocks) {
  BF_RETURN_IF_ERROR(Settle());
  Parts parts = {.changes = changes_};
  const std::vector<CellList> lists = pages_.Lists();
  const auto start_of = [](const CellList& list) { return list.bounds.first; };
  const std::vector<Run> runs = blocks.empty() ? std::vector<Run>{{0, kNoEnd}}
                                               : CellsOfBlocks(blocks, layout_->cells_per_block());
  for (const Run& run : runs) {
    std::ranges::copy(SelectTiles(projection, window, {TilesIn(run), layout_->tile_shift()}),
                      std::back_inserter(parts.tiles));
    if (lists.empty()) continue;
    auto from = std::ranges::upper_bound(lists, run.first, {}, start_of) - 1;
    if (!parts.lists.empty() && parts.lists.back().memory == from->memory) ++from;
    const auto to = std::ranges::lower_bound(lists, run.first + run.count, {}, start_of);
    SelectLists(projection, window, {from, to}, parts.lists);
  }
  // Small blocks share tiles.
  parts.tiles.erase(std::unique(parts.tiles.begin(), parts.tiles.end()), parts.tiles.end());
  return parts;
}

absl::StatusOr<bool> HybridStore::Reaches(const Projection& projection, Run window) {
  BF_RETURN_IF_ERROR(Settle());
  if (AnyTileReaches(projection, window, {dense_.Sorted(), layout_->tile_shift()})) return true;
  std::vector<CellList> selected;
  SelectLists(projection, window, pages_.Lists(), selected);
  return !selected.empty();
}

absl::Status HybridStore::AddTerm(const Parts& parts, const ScaledProjection& term, Storage storage,
                                  std::unique_ptr<Scratch>& sum) {
  if (parts.changes != changes_) return absl::AbortedError("the cells changed during a read");
  const SourceCells source = {parts.tiles, parts.lists};
  if (term.reduction != Reduction::kSum || term.projection.has_factors()) {
    return AddInPlace(source, term, storage, sum);
  }
  if (parts.lists.empty() || storage != layout_->storage() || !SuitsAddingInPlace(term, storage)) {
    return ProjectAndAdd(source, term, storage, sum);
  }
  if (!parts.tiles.empty()) BF_RETURN_IF_ERROR(ProjectAndAdd({parts.tiles}, term, storage, sum));
  return AddInPlace({.lists = parts.lists}, term, storage, sum);
}

absl::Status HybridStore::AddInPlace(SourceCells source, const ScaledProjection& term,
                                     Storage storage, std::unique_ptr<Scratch>& sum) {
  if (sum == nullptr) {
    BF_ASSIGN_OR_RETURN(sum, backend_.NewScratch(storage, term.window.count));
  }
  return dense_.store().AddProjection(term, source, *sum);
}

absl::Status HybridStore::ProjectAndAdd(SourceCells source, const ScaledProjection& term,
                                        Storage storage, std::unique_ptr<Scratch>& sum) {
  const Run window = term.window;
  BF_ASSIGN_OR_RETURN(auto part, dense_.store().Project(term.projection, window, source));
  const bool as_it_is =
      part->format().storage == storage && term.factors.value == 1 && term.factors.variance == 1;
  if (sum == nullptr && as_it_is) {
    sum = std::move(part);
    return absl::OkStatus();
  }
  if (sum == nullptr) {
    BF_ASSIGN_OR_RETURN(sum, backend_.NewScratch(storage, window.count));
  }
  return backend_.AddMultiple(*sum, *part, term.factors);
}

}  // namespace binfleet
