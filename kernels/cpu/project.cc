#include "kernels/cpu/project.h"

#include <algorithm>
#include <array>
#include <vector>

#include "core/limits.h"
#include "core/status.h"
#include "kernels/cpu/accumulate.h"
#include "kernels/cpu/private_copies.h"
#include "kernels/projecting.h"
#include "kernels/total.h"

namespace binfleet::cpu {
namespace {

// Adds tiles to the totals of the cells `window` of a result.
template <Storage kStorage>
class Projector {
 public:
  Projector(std::span<const AxisMap> axes, std::span<const uint64_t> bases, Run window,
            Total<kStorage>* totals)
      : outer_(axes.first(axes.size() - 1)),
        inner_(axes.back()),
        bases_(bases),
        window_(window),
        totals_(totals) {}

  void AddTiles(const CellMap& map, Tiles tiles) {
    for (const uint64_t tile : tiles.numbers) {
      const Run cells = tiles.CellsOf(tile);
      if (const Word* from = map.Find(cells.first)) AddTile(from, cells);
    }
  }

 private:
  static constexpr size_t kWords = CellWords(kStorage);

  // Divides to find the first cell's bins, and counts on from there, line by line.
  void AddTile(const Word* from, Run cells) {
    std::array<uint64_t, kMaxAxes> bins = {};
    uint64_t first = cells.first % inner_.extent;
    uint64_t block = cells.first / inner_.extent;
    for (size_t axis = outer_.size(); axis-- > 0;) {
      bins[axis] = block % outer_[axis].extent;
      block /= outer_[axis].extent;
    }
    std::array<uint64_t, kMaxAxes> targets = {};  // What the block and the axes before each give.
    size_t axis = 0;                              // The first whose bin has changed.
    for (uint64_t left = cells.count; left > 0 && block < bases_.size(); first = 0) {
      targets[0] = bases_[block];
      for (; axis < outer_.size(); ++axis) {
        const AxisMap& map = outer_[axis];
        const uint64_t bin = MapBin(map.bins.data(), map.bins.size(), bins[axis]);
        const bool dropped = bin == kDropped || targets[axis] == kDropped;
        targets[axis + 1] = dropped ? kDropped : targets[axis] + bin * map.stride;
      }
      const uint64_t count = std::min(left, inner_.extent - first);
      if (targets[axis] != kDropped) AddLine(from, first, first + count, targets[axis]);
      from += count * kWords;
      left -= count;
      while (axis > 0 && ++bins[axis - 1] == outer_[axis - 1].extent) bins[--axis] = 0;
      if (axis == 0) {
        ++block;
      } else {
        --axis;
      }
    }
  }

  // Adds the bins [bin, end) of the last axis.
  void AddLine(const Word* from, uint64_t bin, uint64_t end, uint64_t target) {
    const BinMap& map = inner_.bins;
    for (auto next = std::ranges::upper_bound(map, bin, {}, &Segment::from); bin < end; ++next) {
      const Segment& segment = next[-1];
      const uint64_t count = (next == map.end() ? end : std::min(end, next->from)) - bin;
      if (segment.to != kDropped) {
        // It wraps round below the window.
        const uint64_t place = target + MapBin(&segment, 1, bin) * inner_.stride - window_.first;
        if (segment.merge == 1) {
          AddEach(from, count, place);
        } else {
          AddMerged(from, count, place, segment.merge, (bin - segment.from) % segment.merge);
        }
      }
      if (next == map.end()) return;
      from += count * kWords;
      bin += count;
    }
  }

  void AddEach(const Word* from, uint64_t count, uint64_t place) {
    for (uint64_t i = 0; i < count; ++i, place += inner_.stride) {
      if (place < window_.count) totals_[place].AddPlain(from + i * kWords);
    }
  }

  // The first target has had `done` of its `merge` bins.
  void AddMerged(const Word* from, uint64_t count, uint64_t place, uint64_t merge, uint64_t done) {
    for (; count > 0; place += inner_.stride, done = 0) {
      const uint64_t together = std::min(count, merge - done);
      if (place < window_.count) {
        Total<kStorage> total = totals_[place];
        for (uint64_t i = 0; i < together; ++i) total.AddPlain(from + i * kWords);
        totals_[place] = total;
      }
      from += together * kWords;
      count -= together;
    }
  }

  const std::span<const AxisMap> outer_;
  const AxisMap& inner_;
  const std::span<const uint64_t> bases_;
  const Run window_;
  Total<kStorage>* const totals_;
};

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
      Projector(axes, projection.bases, window, totals + thread * window.count)
          .AddTiles(map, {tiles.numbers.subspan(part.first, part.count), tiles.shift});
    } else {
      const Run part = PartOf(window, thread, threads);
      Projector(axes, projection.bases, part, totals + (part.first - window.first))
          .AddTiles(map, {SelectTiles(projection, part, tiles), tiles.shift});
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
