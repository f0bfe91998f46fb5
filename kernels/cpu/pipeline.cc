#include "kernels/cpu/pipeline.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <span>

#include "core/limits.h"
#include "kernels/cpu/accumulate.h"
#include "kernels/cpu/simd.h"
#include "kernels/cpu/tuning.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/pipeline.cc"
#include "hwy/foreach_target.h"  // Includes this file again for each target.
#include "hwy/highway.h"
#include "kernels/cpu/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace binfleet::cpu::HWY_NAMESPACE {
namespace {

constexpr size_t kGroupVectors = kGroupEntries / kLanes;

template <typename T>
HWY_INLINE void ReadGroupAhead(const T* group) {
  for (size_t i = 0; i < kGroupEntries; i += kCacheLineBytes / sizeof(T)) ReadAhead(group + i);
}

// A few items' offsets along the unbinned axes.
using Group = std::array<uint64_t, kGroupEntries>;

// Bins by a multiplication. Once a value lies close to an edge, as whole numbers often do, it takes
// the exact rule for that group and all later ones.
class GroupBinner {
 public:
  explicit GroupBinner(std::span<const PlainAxis> axes) {
    for (const auto& [binner, values] : axes) {
      const auto bins = static_cast<double>(binner->bins);
      const auto stride = static_cast<double>(binner->stride);
      const double scale = bins / binner->delta;
      const double shift = binner->min * scale;
      rules_[rank_++] = {values, binner->min, binner->delta,   bins,
                         stride, scale,       kMargin - shift, bins + 0.5};
      first_offset_ += stride;
      last_offset_ += (binner->extent() - 1) * binner->stride;
      guesses_ = guesses_ && std::isnormal(scale) && bins + std::abs(shift) <= kMaxPosition;
    }
  }

  uint64_t last_offset() const { return last_offset_; }

  HWY_INLINE void Bin(size_t first, Group& group) {
    if (guesses_) [[likely]] {
      guesses_ = BinBy</*kGuess=*/true>(first, group);
    }
    if (!guesses_) [[unlikely]] {
      BinBy</*kGuess=*/false>(first, group);
    }
  }

 private:
  // With positions, in bins from x = 0, up to the first of these, a guess and the rule are within
  // 2^-25 bins of each other. So they agree for a value that is further from an edge than the
  // second.
  static constexpr double kMaxPosition = 0x1p24;
  static constexpr double kMargin = 0x1p-22;

  struct Rule {
    const double* values;
    double min;
    double delta;
    double bins;
    double stride;
    double scale;
    double bias;
    double highest;  // The middle of the overflow bin.
  };

  // Returns false if a guess was too close to an edge.
  template <bool kGuess>
  HWY_INLINE bool BinBy(size_t first, Group& group) const {
    Reals offsets[kGroupVectors];  // NOLINT(modernize-avoid-c-arrays): it keeps the alignment.
    for (Reals& offset : offsets) offset = Set(kReal, first_offset_);
    Reals least_fraction = Broadcast(1);
    for (const Rule& rule : std::span(rules_.data(), rank_)) {
      ReadGroupAhead(rule.values + first);
      for (size_t i = 0; i < kGroupVectors; ++i) {
        const Reals x = LoadU(kReal, rule.values + first + i * kLanes);
        Reals index;
        if constexpr (kGuess) {
          const Reals position = Within(MulAdd(x, Set(kReal, rule.scale), Set(kReal, rule.bias)),
                                        Set(kReal, -0.5), Set(kReal, rule.highest));
          index = Floor(position);
          least_fraction = Min(least_fraction, Sub(position, index));
        } else {
          const Reals z = Div(Sub(x, Set(kReal, rule.min)), Set(kReal, rule.delta));
          const Reals bins = Set(kReal, rule.bins);
          index = Floor(Within(Mul(z, bins), Broadcast(-1), bins));
        }
        offsets[i] = MulAdd(index, Set(kReal, rule.stride), offsets[i]);  // Whole, so exact.
      }
    }
    for (size_t i = 0; i < kGroupVectors; ++i) {
      StoreU(Sub(BitCast(kInt, offsets[i]), BitCast(kInt, Set(kReal, kCarrier))), kInt,
             reinterpret_cast<int64_t*>(group.data()) + i * kLanes);
    }
    return AllFalse(kReal, Lt(least_fraction, Set(kReal, 2 * kMargin)));
  }

  double first_offset_ = kCarrier;  // With that of index 0 on every axis.
  uint64_t last_offset_ = 0;
  bool guesses_ = true;
  size_t rank_ = 0;
  std::array<Rule, kMaxAxes> rules_;
};

// Adds the items of a chunk that all start from one cell, with no cell to drop or to miss.
template <Storage kStorage, bool kPrefetch>
class DirectAdder {
 public:
  DirectAdder(const CellMap& map, const Chunk& chunk)
      : start_(map.flat + chunk.cells[0] * kWords),
        weights_(static_cast<const WeightOf<kStorage>*>(chunk.weights)),
        samples_(chunk.samples) {}

  // Adds the items from `first` on, and asks for the cells of a later group.
  HWY_INLINE bool Add(const Group& group, size_t first, const Group& later) const {
    if (weights_ == nullptr) {
      for (size_t i = 0; i < kGroupEntries; ++i) AddOne(group[i], 1, first + i, later[i]);
      return true;
    }
    ReadGroupAhead(weights_ + first);
    for (size_t i = 0; i < kGroupEntries; ++i) {
      AddOne(group[i], weights_[first + i], first + i, later[i]);
    }
    return true;
  }

 private:
  static constexpr size_t kWords = CellWords(kStorage);

  HWY_INLINE void AddOne(uint64_t offset, WeightOf<kStorage> weight, size_t item,
                         uint64_t later) const {
    if (kPrefetch) PrefetchForWrite(start_ + later * kWords);
    AddLoneEntry<kStorage>(start_ + offset * kWords, weight, IsMean(kStorage) ? samples_[item] : 0);
  }

  Word* start_;
  const WeightOf<kStorage>* weights_;
  const double* samples_;
};

// Adds the items of any chunk.
template <Storage kStorage>
class CheckingAdder {
 public:
  CheckingAdder(const CellMap& map, const Chunk& chunk, bool prefetch)
      : flat_(map.flat), flat_cells_(map.flat_cells), chunk_(chunk), prefetch_(prefetch) {}

  HWY_INLINE bool Add(const Group& group, size_t first, const Group& later) const {
    const size_t later_first = first + (kLagGroups - 1) * kGroupEntries;
    if (prefetch_ && later_first + kGroupEntries <= chunk_.cells.size()) {
      for (size_t i = 0; i < kGroupEntries; ++i) {
        const uint64_t cell = std::min(chunk_.cells[later_first + i] + later[i], flat_cells_);
        PrefetchForWrite(flat_ + cell * CellWords(kStorage));
      }
    }
    if (chunk_.weights != nullptr) ReadGroupAhead(static_cast<const Word*>(chunk_.weights) + first);
    bool complete = true;
#pragma GCC unroll 4
    for (size_t i = 0; i < kGroupEntries; ++i) complete &= AddOne(group[i], first + i);
    return complete;
  }

  HWY_INLINE bool AddOne(uint64_t offset, size_t item) const {
    const uint64_t start = chunk_.cells[item];
    if (start == kDropped) [[unlikely]]
      return true;
    if (start + offset >= flat_cells_) [[unlikely]]
      return false;
    AddLoneEntry<kStorage>(flat_ + (start + offset) * CellWords(kStorage),
                           WeightAt<kStorage>(chunk_.weights, item),
                           IsMean(kStorage) ? chunk_.samples[item] : 0);
    return true;
  }

 private:
  Word* flat_;
  uint64_t flat_cells_;
  Chunk chunk_;
  bool prefetch_;
};

// The adder is a copy, which no store to a cell can alias.
template <typename Adder>
HWY_NOINLINE bool AddGroups(size_t groups, GroupBinner& binner, const Adder& given) {
  const Adder adder = given;
  alignas(kCacheLineBytes) std::array<Group, std::bit_ceil(kLagGroups + 1)> ring;
  const auto at = [&ring](size_t group) -> Group& { return ring[group % ring.size()]; };
  bool complete = true;
  for (size_t next = 0; next < groups + kLagGroups; ++next) {
    if (next < groups) [[likely]]
      binner.Bin(next * kGroupEntries, at(next));
    if (next < kLagGroups) [[unlikely]]
      continue;
    const size_t ready = next - kLagGroups;
    complete &= adder.Add(at(ready), ready * kGroupEntries, at(std::min(next, groups) - 1));
  }
  return complete;
}

// For a chunk that is binned already, and cells that are in cache: there is nothing to overlap.
template <Storage kStorage>
bool AddBinned(const CellMap& map, const Chunk& chunk) {
  const CheckingAdder<kStorage> adder(map, chunk, /*prefetch=*/false);
  const size_t count = chunk.cells.size();
  bool complete = true;
#pragma GCC unroll 4
  for (size_t item = 0; item < count; ++item) complete &= adder.AddOne(0, item);
  return complete;
}

uint64_t OffsetOfItem(const Chunk& chunk, size_t item) {
  uint64_t offset = 0;
  for (const auto& [binner, values] : chunk.unbinned) {
    offset += binner->BinReal(values[item]) * binner->stride;
  }
  return offset;
}

template <Storage kStorage>
bool BinAndScatterAs(const CellMap& map, const Chunk& chunk) {
  const bool prefetch = map.flat_cells * map.cell_words * sizeof(Word) > kCachedBytes;
  if (chunk.unbinned.empty() && !prefetch) return AddBinned<kStorage>(map, chunk);
  const size_t groups = chunk.cells.size() / kGroupEntries;
  const uint64_t start = chunk.cells[0];
  const CheckingAdder<kStorage> checking(map, chunk, prefetch);
  GroupBinner binner(chunk.unbinned);
  bool complete = true;
  if (!chunk.cells_are_equal || start == kDropped ||
      start + binner.last_offset() >= map.flat_cells) {
    complete = AddGroups(groups, binner, checking);
  } else if (prefetch) {
    AddGroups(groups, binner, DirectAdder<kStorage, true>(map, chunk));
  } else {
    AddGroups(groups, binner, DirectAdder<kStorage, false>(map, chunk));
  }
  for (size_t item = groups * kGroupEntries; item < chunk.cells.size(); ++item) {
    complete &= checking.AddOne(OffsetOfItem(chunk, item), item);
  }
  return complete;
}

bool BinAndScatter(const CellMap& map, const Chunk& chunk) {
  return VisitStorage(map.storage, [&]<Storage kStorage>(StorageTag<kStorage>) {
    return BinAndScatterAs<kStorage>(map, chunk);
  });
}

}  // namespace
}  // namespace binfleet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace binfleet::cpu {
namespace {

HWY_EXPORT(BinAndScatter);

}  // namespace

bool BinAndScatter(const CellMap& map, const Chunk& chunk) {
  return HWY_DYNAMIC_DISPATCH(BinAndScatter)(map, chunk);
}

}  // namespace binfleet::cpu
#endif  // HWY_ONCE
