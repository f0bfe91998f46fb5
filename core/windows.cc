#include "core/windows.h"

#include <algorithm>
#include <utility>

#include "core/limits.h"
#include "core/status.h"

namespace binfleet {
namespace {

// Projection::Bounds of the ranges from `range` to `last`.
Run BoundsOfRanges(const RangeSource& source, uint64_t range, uint64_t last) {
  const Run cells = CellsOfRanges(range, last, source.shift);
  const uint64_t block_cells = source.projection->cells_per_block();
  // How many cells of the listed blocks come before this cell.
  const auto rank = [&](uint64_t cell) -> uint64_t {
    const auto block = std::ranges::lower_bound(source.blocks, cell / block_cells);
    const bool listed = block != source.blocks.end() && *block == cell / block_cells;
    return (block - source.blocks.begin()) * block_cells + (listed ? cell % block_cells : 0);
  };
  const uint64_t first = rank(cells.first);
  return source.projection->Bounds({first, rank(cells.first + cells.count) - first});
}

void Widen(Run& window, uint64_t first, uint64_t end) {
  if (window.count > 0) {
    end = std::max(end, window.first + window.count);
    first = std::min(first, window.first);
  }
  window = {first, end - first};
}

}  // namespace

Run CellsOfRanges(uint64_t first, uint64_t last, int shift) {
  const uint64_t last_cell =
      std::min((last << shift) | ((uint64_t{1} << shift) - 1), kMaxCells - 1);
  return {first << shift, last_cell + 1 - (first << shift)};
}

bool Reaches(const RangeSource& source, std::span<const uint64_t> ranges, Run window) {
  if (ranges.empty()) return false;
  const Run bounds = BoundsOfRanges(source, ranges.front(), ranges.back());
  const uint64_t inside = Intersect(bounds, window).count;
  if (inside == 0) return false;
  return ranges.size() == 1 || inside == bounds.count ||
         Reaches(source, ranges.first(ranges.size() / 2), window) ||
         Reaches(source, ranges.subspan(ranges.size() / 2), window);
}

absl::StatusOr<std::vector<Window>> WholeWindows(uint64_t cells, uint64_t stored_cells) {
  if (cells > kMaxProjectedCells + 4 * stored_cells) {
    return Invalid("the result is spread over more than ", kMaxProjectedCells,
                   " cells beyond those that are filled; select less");
  }
  std::vector<Window> windows;
  for (uint64_t first = 0; first < cells; first += kWindowCells) {
    windows.push_back({{first, std::min(kWindowCells, cells - first)}});
  }
  return windows;
}

std::vector<Window> SplitIntoWindows(std::span<const RangeSource> sources, uint64_t cells,
                                     uint64_t step) {
  std::vector<Window> windows;
  if (cells <= step) {
    Window whole = {{0, cells}};
    for (size_t i = 0; i < sources.size(); ++i) {
      const RangeSource& source = sources[i];
      const auto adds_nothing = [&source](uint64_t range) {
        return BoundsOfRanges(source, range, range).count == 0;
      };
      if (source.is_subset) {
        std::vector<uint64_t> ranges = source.ranges->Sorted();
        std::erase_if(ranges, adds_nothing);
        if (!ranges.empty()) whole.sources[i] = std::move(ranges);
      } else if (source.blocks.size() == 1) {
        if (!std::ranges::all_of(source.ranges->Sorted(), adds_nothing))
          whole.sources[i] = std::nullopt;
      } else if (!source.ranges->empty()) {
        whole.sources[i] = std::nullopt;  // Looking at every range would take longer than the read.
      }
    }
    if (cells > 0 && !whole.sources.empty()) windows.push_back(std::move(whole));
    return windows;
  }

  std::map<uint64_t, Window> reached;
  for (size_t i = 0; i < sources.size(); ++i) {
    for (const uint64_t range : sources[i].ranges->Sorted()) {
      const Run bounds = BoundsOfRanges(sources[i], range, range);
      const uint64_t end = bounds.first + bounds.count;
      for (uint64_t first = bounds.first; first < end; first = (first / step + 1) * step) {
        Window& window = reached[first / step];
        Widen(window.cells, first, std::min(end, (first / step + 1) * step));
        // The ranges serve only to choose blocks.
        auto& ranges = window.sources[i];
        if (sources[i].blocks.size() > 1) (ranges ? *ranges : ranges.emplace()).push_back(range);
      }
    }
  }
  windows.reserve(reached.size());
  for (auto& [number, window] : reached) windows.push_back(std::move(window));
  return windows;
}

}  // namespace binfleet
