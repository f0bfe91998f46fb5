#include "kernels/cpu/scaled_project.h"

#include <algorithm>
#include <array>
#include <vector>

#include "kernels/cpu/lines.h"
#include "kernels/cpu/private_copies.h"
#include "kernels/scaled_total.h"

namespace binfleet::cpu {
namespace {

// The factors of the last axis as an array, so that a dot product is one loop and not a segment for
// each bin. An axis may have billions of bins, so the array holds those from the latest line on.
class FactorTable {
 public:
  explicit FactorTable(const AxisMap& axis) : axis_(axis) {}

  const double* Of(const Line& line) {
    if (line.bin < first_ || line.end > first_ + factors_.size()) {
      first_ = axis_.extent <= kWholeAxis ? 0 : line.bin;
      factors_.resize(axis_.extent <= kWholeAxis ? axis_.extent : line.end - line.bin);
      const Segment* segment = FindSegment(axis_.bins.data(), axis_.bins.size(), first_);
      for (size_t i = 0; i < factors_.size(); ++i) {
        while (segment != &axis_.bins.back() && segment[1].from <= first_ + i) ++segment;
        factors_[i] = segment->factor;
      }
    }
    return &factors_[line.bin - first_];
  }

 private:
  static constexpr uint64_t kWholeAxis = 1 << 14;

  const AxisMap& axis_;
  uint64_t first_ = 0;
  std::vector<double> factors_;
};

// Several totals, since each addition has to wait for the one before it.
template <size_t kWords, typename Sum>
void AddMerged(const Word* from, const double* scales, uint64_t count, Factors factors, Sum& into) {
  constexpr size_t kLanes = 4;
  Sum total = into;
  uint64_t i = 0;
  if (count >= 4 * kLanes) {
    std::array<Sum, kLanes> lanes;
    for (; i + kLanes <= count; i += kLanes) {
      for (size_t k = 0; k < kLanes; ++k)
        lanes[k].AddPlain(from + (i + k) * kWords, Times(factors, scales[i + k]));
    }
    for (const Sum& lane : lanes) total.Add(lane);
  }
  for (; i < count; ++i) total.AddPlain(from + i * kWords, Times(factors, scales[i]));
  into = total;
}

template <size_t kWords, typename Sum>
void AddTiles(const CellMap& map, Tiles tiles, const ScaledProjection& scaled, Run window,
              Sum* totals) {
  const std::vector<AxisMap> axes = JoinAxes(scaled.projection.axes);
  const BinMap targets = WithoutFactors(axes.back().bins);
  const uint64_t stride = axes.back().stride;
  FactorTable table(axes.back());
  const auto add_line = [&](const Line& line) {
    const Factors factors = Times(scaled.factors, line.factor);
    const double* scales = table.Of(line);
    const auto each = [&](Run bins, uint64_t place) {
      const uint64_t skipped = bins.first - line.bin;
      for (uint64_t i = skipped; i < skipped + bins.count; ++i, place += stride) {
        if (place < window.count)
          totals[place].AddPlain(line.words + i * kWords, Times(factors, scales[i]));
      }
    };
    const auto merged = [&](Run bins, uint64_t place) {
      const uint64_t skipped = bins.first - line.bin;
      AddMerged<kWords>(line.words + skipped * kWords, scales + skipped, bins.count, factors,
                        totals[place]);
    };
    ForEachPiece(line, targets, stride, window, each, merged);
  };
  for (const uint64_t tile : tiles.numbers)
    ForEachLine(axes, scaled.projection, map, tiles.CellsOf(tile), add_line);
}

// Threads share out the tiles if the window is small, and otherwise the window.
template <size_t kWords, typename Sum>
void AddOnThreads(const CellMap& map, Tiles tiles, const ScaledProjection& scaled, Sum* totals,
                  ThreadPool& pool) {
  const Run window = scaled.window;
  const size_t work = tiles.numbers.size() << tiles.shift;
  const size_t threads = pool.ThreadsFor(work);
  if (!SuitsPrivateCopies(window.count, sizeof(Sum) / sizeof(Word), work, threads)) {
    pool.ForEach(threads, [&](size_t thread) {
      const Run part = PartOf(window, thread, threads);
      AddTiles<kWords>(map, {SelectTiles(scaled.projection, part, tiles), tiles.shift}, scaled,
                       part, totals + (part.first - window.first));
    });
    return;
  }
  std::vector<Sum> copies((threads - 1) * window.count);
  pool.ForEach(threads, [&](size_t thread) {
    const Run part = PartOf({0, tiles.numbers.size()}, thread, threads);
    AddTiles<kWords>(map, {tiles.numbers.subspan(part.first, part.count), tiles.shift}, scaled,
                     window, thread == 0 ? totals : &copies[(thread - 1) * window.count]);
  });
  for (size_t i = 0; i < copies.size(); ++i) totals[i % window.count].Add(copies[i]);
}

}  // namespace

void AddScaledTiles(const CellMap& map, Tiles tiles, const ScaledProjection& scaled, Word* into,
                    ThreadPool& pool) {
  if (tiles.numbers.empty() || scaled.window.count == 0) return;
  VisitScaledTotal(map.storage, scaled.reduction,
                   [&]<Storage kStorage, typename Sum>(StorageTag<kStorage>, Sum) {
                     AddOnThreads<CellWords(kStorage)>(map, tiles, scaled,
                                                       reinterpret_cast<Sum*>(into), pool);
                   });
}

}  // namespace binfleet::cpu
