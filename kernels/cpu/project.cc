#include "kernels/cpu/project.h"

#include <vector>

#include "core/status.h"
#include "kernels/cpu/accumulate.h"
#include "kernels/cpu/lines.h"
#include "kernels/cpu/private_copies.h"
#include "kernels/projecting.h"
#include "kernels/total.h"

namespace binfleet::cpu {
namespace {

// Adds tiles to the totals of the cells `window` of a result. `axes` are the projection's, joined.
template <Storage kStorage>
void AddTiles(const CellMap& map, Tiles tiles, std::span<const AxisMap> axes,
              const Projection& projection, Run window, Total<kStorage>* totals) {
  constexpr size_t kWords = CellWords(kStorage);
  const uint64_t stride = axes.back().stride;
  const auto add_line = [&](const Line& line) {
    const auto each = [&](Run bins, uint64_t place) {
      const Word* from = line.words + (bins.first - line.bin) * kWords;
      for (uint64_t i = 0; i < bins.count; ++i, place += stride) {
        if (place < window.count) totals[place].AddPlain(from + i * kWords);
      }
    };
    const auto merged = [&](Run bins, uint64_t place) {
      const Word* from = line.words + (bins.first - line.bin) * kWords;
      Total<kStorage> total = totals[place];
      for (uint64_t i = 0; i < bins.count; ++i) total.AddPlain(from + i * kWords);
      totals[place] = total;
    };
    ForEachPiece(line, axes.back().bins, stride, window, each, merged);
  };
  for (const uint64_t tile : tiles.numbers)
    ForEachLine(axes, projection, map, tiles.CellsOf(tile), add_line);
}

template <Storage kStorage>
absl::Status SumTiles(const CellMap& map, Tiles tiles, const Projection& projection, Run window,
                      Word* result, ThreadPool& pool) {
  const std::vector<AxisMap> axes = JoinAxes(projection.axes);
  const size_t work = tiles.numbers.size() << tiles.shift;
  const size_t threads = pool.ThreadsFor(work);
  // Threads share out the tiles if the window is small, and otherwise the window.
  const size_t copies =
      SuitsPrivateCopies(window.count, TotalWords(kStorage), work, threads) ? threads : 1;
  BF_ASSIGN_OR_RETURN(const ZeroedWords memory,
                      ZeroedWords::Allocate(copies * window.count * TotalWords(kStorage)));
  auto* totals = reinterpret_cast<Total<kStorage>*>(memory.words().data());
  pool.ForEach(threads, [&](size_t thread) {
    if (copies == threads) {
      const Run part = PartOf({0, tiles.numbers.size()}, thread, threads);
      AddTiles(map, {tiles.numbers.subspan(part.first, part.count), tiles.shift}, axes, projection,
               window, totals + thread * window.count);
    } else {
      const Run part = PartOf(window, thread, threads);
      AddTiles(map, {SelectTiles(projection, part, tiles), tiles.shift}, axes, projection, part,
               totals + (part.first - window.first));
    }
  });
  pool.ForEachRange(window.count, [&](Run part, size_t /*thread*/) {
    for (uint64_t i = part.first; i < part.first + part.count; ++i) {
      for (size_t copy = 1; copy < copies; ++copy) totals[i].Add(totals[copy * window.count + i]);
      totals[i].Write(result, i);
    }
  });
  return absl::OkStatus();
}

void MoveCells(const CellMap& map, const Move& move, Word* result) {
  const Word* from = map.Find(move.cells.first);
  if (from == nullptr) return;
  const size_t step = CellFormat::Reduced(map.storage).words() / map.cell_words;
  Word* into = result + move.place * map.cell_words * step;
  for (size_t i = 0; i < move.cells.count * map.cell_words; ++i) into[i * step] = from[i];
}

}  // namespace

absl::Status ProjectTiles(const CellMap& map, std::span<const uint64_t> tiles,
                          const Projection& projection, Run window, Word* result,
                          ThreadPool& pool) {
  if (tiles.empty() || window.count == 0) return absl::OkStatus();
  if (const auto moves = PlanMoves(projection, window, {tiles, map.tile_shift})) {
    const size_t threads = pool.ThreadsFor(window.count);
    pool.ForEach(threads, [&](size_t thread) {
      const Run part = PartOf({0, moves->size()}, thread, threads);
      for (size_t i = 0; i < part.count; ++i) MoveCells(map, (*moves)[part.first + i], result);
    });
    return absl::OkStatus();
  }
  return VisitStorage(map.storage, [&]<Storage kStorage>(StorageTag<kStorage>) {
    return SumTiles<kStorage>(map, {tiles, map.tile_shift}, projection, window, result, pool);
  });
}

}  // namespace binfleet::cpu
