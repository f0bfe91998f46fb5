#include "kernels/sparse/cell_pages.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>

#include "core/cell_memory.h"
#include "core/status.h"

namespace binfleet {
namespace {

constexpr size_t kZeroCells = size_t{1} << 16;

}  // namespace

CellPages::CellPages(const Layout& layout, std::unique_ptr<ListKernels> kernels, DenseTiles& dense)
    : layout_(layout),
      kernels_(std::move(kernels)),
      dense_(dense),
      end_(layout.max_blocks() * layout.cells_per_block()) {}

size_t CellPages::PageOf(uint64_t cell) const {
  return std::ranges::upper_bound(pages_, cell, {}, &Page::first) - pages_.begin() - 1;
}

CellList CellPages::ListOf(size_t page) const {
  const uint64_t end = page + 1 < pages_.size() ? pages_[page + 1].first : end_;
  return pages_[page].cells.view({pages_[page].first, end - pages_[page].first});
}

absl::Status CellPages::Add(OwnedList entries) {
  if (entries.count == 0) return absl::OkStatus();
  BF_ASSIGN_OR_RETURN(entries, kernels_->Sort(entries.view({0, end_})));
  if (pages_.empty()) pages_.emplace_back();

  std::vector<uint64_t> starts = {0};
  if (pages_.size() > 1) {
    std::vector<uint64_t> firsts;
    firsts.reserve(pages_.size());
    for (const Page& page : pages_) firsts.push_back(page.first);
    BF_ASSIGN_OR_RETURN(starts, kernels_->Search(entries.view(), firsts));
  }
  starts.push_back(entries.count);

  std::vector<ListCopy> appends;
  // Backwards, so that a page which splits or goes renumbers none that is still to come.
  for (size_t i = pages_.size(); i-- > 0;) {
    const CellList part = entries.view().Part(starts[i], starts[i + 1] - starts[i]);
    if (part.count == 0) continue;
    OwnedList& cells = pages_[i].cells;
    if (cells.memory == nullptr || cells.count + part.count > cells.memory->capacity()) {
      BF_RETURN_IF_ERROR(Rewrite(i, part, {}));
      continue;
    }
    appends.push_back({part, cells.view().Part(cells.count, part.count)});
    cells.count += part.count;
    size_ += part.count;
    tail_size_ += part.count;
  }
  return kernels_->Copy(appends);
}

absl::Status CellPages::Settle() {
  for (size_t i = pages_.size(); tail_size_ > 0 && i-- > 0;) {
    if (pages_[i].sorted < pages_[i].cells.count) BF_RETURN_IF_ERROR(Rewrite(i, {}, {}));
  }
  return absl::OkStatus();
}

absl::Status CellPages::Promote(std::span<const uint64_t> tiles) {
  const int shift = layout_.tile_shift();
  while (!tiles.empty() && !pages_.empty()) {
    const size_t page = PageOf(tiles.back() << shift);
    const size_t before =
        std::ranges::lower_bound(tiles, pages_[page].first >> shift) - tiles.begin();
    BF_RETURN_IF_ERROR(Rewrite(page, {}, tiles.subspan(before)));
    tiles = tiles.first(before);
  }
  return dense_.Reserve(tiles);
}

absl::Status CellPages::Rewrite(size_t page, CellList entries, std::span<const uint64_t> forced) {
  const Run bounds = ListOf(page).bounds;
  BF_ASSIGN_OR_RETURN(OwnedList merged, MergeAll(page, entries));

  // The page goes first, so that the budget never holds a cell twice.
  size_ -= pages_[page].cells.count;
  tail_size_ -= pages_[page].cells.count - pages_[page].sorted;
  auto place = pages_.erase(pages_.begin() + static_cast<ptrdiff_t>(page));
  BF_RETURN_IF_ERROR(MoveToTiles(forced, bounds, merged));
  BF_ASSIGN_OR_RETURN(std::vector<Page> pages, CutIntoPages(merged.view(bounds)));
  pages_.insert(place, std::move_iterator(pages.begin()), std::move_iterator(pages.end()));
  if (!pages_.empty()) pages_.front().first = 0;
  size_ += merged.count;
  return absl::OkStatus();
}

absl::StatusOr<OwnedList> CellPages::MergeAll(size_t page, CellList entries) const {
  const CellList all = ListOf(page);
  const CellList sorted = all.Part(0, pages_[page].sorted);
  const CellList tail = all.Part(sorted.count, all.count - sorted.count);
  if (tail.count == 0) {
    return entries.count == 0 ? kernels_->Merge({}, sorted) : kernels_->Merge(sorted, entries);
  }
  OwnedList later;
  if (entries.count > 0) {
    later.count = tail.count + entries.count;
    BF_ASSIGN_OR_RETURN(later.memory, kernels_->NewWorkingList(later.count));
    const std::array<ListCopy, 2> copies = {
        {{tail, later.view().Part(0, tail.count)},
         {entries, later.view().Part(tail.count, entries.count)}}};
    BF_RETURN_IF_ERROR(kernels_->Copy(copies));
  }
  BF_ASSIGN_OR_RETURN(later, kernels_->Sort(entries.count > 0 ? later.view(all.bounds) : tail));
  return kernels_->Merge(sorted, later.view());
}

absl::Status CellPages::MoveToTiles(std::span<const uint64_t> forced, Run bounds,
                                    OwnedList& merged) {
  std::vector<uint64_t> full;
  if (merged.count >= MinDenseCells(layout_)) {
    BF_ASSIGN_OR_RETURN(
        full, kernels_->FindTiles(merged.view(), layout_.tile_shift(), MinDenseCells(layout_)));
  }
  std::vector<uint64_t> tiles;
  std::ranges::set_union(full, forced, std::back_inserter(tiles));
  if (tiles.empty()) return absl::OkStatus();
  BF_RETURN_IF_ERROR(dense_.Reserve(tiles));
  BF_ASSIGN_OR_RETURN(merged, dense_.store().AddOrList(merged.view()));
  if (merged.count == 0) return absl::OkStatus();
  BF_ASSIGN_OR_RETURN(merged, kernels_->Sort(merged.view(bounds)));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<CellPages::Page>> CellPages::CutIntoPages(CellList merged) const {
  const size_t count = (merged.count + kernels_->page_cells() - 1) / kernels_->page_cells();
  // A page has more cells than a listed tile, so no two cuts fall into one tile.
  std::vector<uint64_t> firsts(count, merged.bounds.first);
  for (size_t i = 1; i < count; ++i) {
    BF_RETURN_IF_ERROR(
        kernels_->Read(merged.Part(merged.count * i / count, 1), {&firsts[i], 1}, {}));
    firsts[i] &= ~(layout_.tile_cells() - 1);
  }
  std::vector<uint64_t> starts(count);
  if (count > 1) {
    BF_ASSIGN_OR_RETURN(starts, kernels_->Search(merged, firsts));
  }
  starts.push_back(merged.count);

  std::vector<Page> pages(count);
  std::vector<ListCopy> copies;
  for (size_t i = 0; i < count; ++i) {
    const size_t size = starts[i + 1] - starts[i];
    pages[i] = {firsts[i], {nullptr, size}, size};
    BF_ASSIGN_OR_RETURN(pages[i].cells.memory, kernels_->NewPage(size + size / kCellsPerSpare));
    copies.push_back({merged.Part(starts[i], size), pages[i].cells.view()});
  }
  BF_RETURN_IF_ERROR(kernels_->Copy(copies));
  return pages;
}

std::vector<CellList> CellPages::Lists() const {
  std::vector<CellList> lists;
  lists.reserve(pages_.size());
  for (size_t i = 0; i < pages_.size(); ++i) lists.push_back(ListOf(i));
  return lists;
}

absl::StatusOr<SparseCells> CellPages::Read(Run cells, size_t limit) const {
  SparseCells piece = {.end = cells.first + cells.count};
  const size_t words = layout_.cell_words();
  for (size_t i = empty() ? 0 : PageOf(cells.first);
       i < pages_.size() && pages_[i].first < piece.end; ++i) {
    const CellList list = ListOf(i);
    BF_ASSIGN_OR_RETURN(const std::vector<uint64_t> ends,
                        kernels_->Search(list, std::array{cells.first, piece.end}));
    // One more than the limit, whose number is then the end.
    const size_t before = piece.numbers.size();
    const size_t count = std::min<size_t>(ends[1] - ends[0], limit + 1 - before);
    if (count == 0) continue;
    piece.numbers.resize(before + count);
    piece.words.resize(piece.numbers.size() * words);
    BF_RETURN_IF_ERROR(kernels_->Read(list.Part(ends[0], count),
                                      std::span(piece.numbers).subspan(before),
                                      std::span(piece.words).subspan(before * words)));
    if (piece.numbers.size() <= limit) continue;
    piece.end = piece.numbers.back();
    piece.numbers.resize(limit);
    piece.words.resize(limit * words);
  }
  return piece;
}

absl::Status CellPages::Zero(std::span<const Run> runs) {
  const auto end_of = [](const Run& run) { return run.first + run.count; };
  std::vector<Word> zeros;
  for (const CellList& list : Lists()) {
    std::vector<uint64_t> ends;
    for (auto run = std::ranges::upper_bound(runs, list.bounds.first, {}, end_of);
         run != runs.end() && run->first < end_of(list.bounds); ++run) {
      ends.insert(ends.end(), {run->first, end_of(*run)});
    }
    if (ends.empty()) continue;
    BF_ASSIGN_OR_RETURN(ends, kernels_->Search(list, ends));
    for (size_t i = 0; i < ends.size(); i += 2) {
      for (uint64_t first = ends[i]; first < ends[i + 1]; first += kZeroCells) {
        const CellList part = list.Part(first, std::min(kZeroCells, ends[i + 1] - first));
        zeros.resize(part.count * layout_.cell_words());
        BF_RETURN_IF_ERROR(kernels_->Write({}, zeros, part));
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace binfleet
