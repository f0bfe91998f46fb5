// The vector rules here are core/binner.h's, operation for operation.
#include "kernels/cpu/simd.h"

#include <algorithm>
#include <array>

#include "core/limits.h"
#include "kernels/cpu/accumulate.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd.cc"
#include "hwy/foreach_target.h"  // Includes this file again for each target.
#include "hwy/highway.h"
#include "kernels/cpu/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace binfleet::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE Reals RegularIndex(const Binner& binner, Reals x) {
  const Reals bins = Broadcast(binner.bins);
  const Reals z = Div(Sub(x, Set(kReal, binner.min)), Set(kReal, binner.delta));
  const Reals index = Floor(Within(Mul(z, bins), Broadcast(-1), bins));
  if (binner.overflow) return index;
  return IfThenElse(Eq(z, Broadcast(1)), Broadcast(binner.bins - 1), index);
}

HWY_INLINE Reals CircularIndex(const Binner& binner, Reals x) {
  const Reals bins = Broadcast(binner.bins);
  const Reals z = Div(Sub(x, Set(kReal, binner.min)), Set(kReal, binner.delta));
  return IfThenElse(IsFinite(z), Floor(Mul(Sub(z, Floor(z)), bins)), bins);
}

// The last edge that is not above x, which is one of the `count` after `found`, or that itself.
HWY_INLINE Reals SearchEdges(const Binner& binner, Ints found, int64_t count, Reals x) {
  for (int64_t left = count + 1; left > 1; left -= left / 2) {
    const Ints probe = Add(found, Set(kInt, left / 2));
    const auto below = Lt(x, LookUp(binner.edges, probe));
    found = IfThenElse(RebindMask(kInt, below), found, probe);
  }
  const Reals index = Min(ToReals(found), Broadcast(binner.bins));
  if (binner.overflow) return index;
  return IfThenElse(Eq(x, Set(kReal, binner.edges[binner.bins])), Broadcast(binner.bins - 1),
                    index);
}

HWY_INLINE Reals EdgeIndex(const Binner& binner, Reals x) {
  return SearchEdges(binner, Set(kInt, -1), binner.bins + 1, x);
}

// A view of an EdgeGuide, whose edges stand in for the binner's.
struct GuidedBinner : Binner {
  GuidedBinner(const Binner& binner, const EdgeGuide& guide)
      : Binner(binner),
        low(guide.low),
        scale(guide.scale),
        last_slot(std::ssize(guide.before) - 1),
        most_edges(guide.most_edges),
        before(guide.before.data()) {
    edges = guide.edges.data();
  }

  double low;
  double scale;
  int64_t last_slot;
  int64_t most_edges;
  const int64_t* before;
};

HWY_INLINE Reals GuidedIndex(const GuidedBinner& binner, Reals x) {
  const Reals position = Mul(Sub(x, Set(kReal, binner.low)), Set(kReal, binner.scale));
  const Ints slot = ToInts(Floor(Within(position, Zero(kReal), Broadcast(binner.last_slot))));
  return SearchEdges(binner, LookUp(binner.before, slot), binner.most_edges, x);
}

HWY_INLINE Reals StepIndex(const Binner& binner, Ints key) {
  Ints offset = Zero(kInt);  // In words.
  for (int64_t left = binner.step_count; left > 1; left -= left / 2) {
    const Ints probe = Add(offset, Set(kInt, left / 2 * int64_t{sizeof(Step) / sizeof(int64_t)}));
    offset = IfThenElse(Lt(key, LookUp(&binner.steps->from, probe)), offset, probe);
  }
  return ToReals(LookUp(&binner.steps->index, offset));
}

HWY_INLINE Reals ThresholdIndex(const Binner& binner, Reals x) {
  const Ints bits = BitCast(kInt, x);
  const Ints key = Xor(bits, And(BroadcastSignBit(bits), Set(kInt, INT64_MAX)));
  return IfThenElse(IsNaN(x), Broadcast(binner.bins), StepIndex(binner, key));
}

HWY_INLINE Reals IntegerIndex(const Binner& binner, Ints x) {
  const Ints start = Set(kInt, binner.start);
  const Ints stop = Set(kInt, binner.start + binner.bins);
  return ToReals(IfThenElse(Lt(x, start), Set(kInt, -1), Sub(Min(x, stop), start)));
}

// AddBins for the rows that fill whole vectors. Returns how many those are. The binner is a copy,
// so that the compiler may keep it in registers.
template <auto kIndexOf, typename T, typename AnyBinner>
size_t AddVectors(const AnyBinner binner, const Column& column, const uint64_t* starts,
                  uint64_t* cells) {
  const auto* values = static_cast<const T*>(column.data);
  const size_t rows = column.size - column.size % Lanes(kReal);
  const Reals stride = Set(kReal, static_cast<double>(binner.stride));
  const Reals inner_first = Broadcast(binner.underflow ? 1 : 0);
  const Reals last_index = Broadcast(binner.overflow ? binner.bins : binner.bins - 1);
  const Reals nan_bin = Set(kReal, static_cast<double>(binner.extent() - 1));
  const bool keeps_all = binner.underflow && binner.overflow && !binner.nanflow;
  for (size_t row = 0; row < rows; row += Lanes(kReal)) {
    ReadAhead(values + row);
    const auto x = LoadU(hn::ScalableTag<T>(), values + row);
    const Reals index = kIndexOf(binner, x);
    const Ints start = LoadU(kInt, reinterpret_cast<const int64_t*>(starts + row));
    Reals bin = Add(index, inner_first);
    Ints dropped = VecFromMask(kInt, Eq(start, Set(kInt, -1)));
    if (!keeps_all) {
      auto outside = Or(Lt(bin, Zero(kReal)), Gt(index, last_index));
      if constexpr (std::is_same_v<T, double>) {
        if (binner.nanflow) {
          bin = IfThenElse(IsNaN(x), nan_bin, bin);
          outside = AndNot(IsNaN(x), outside);
        }
      }
      dropped = Or(dropped, BitCast(kInt, VecFromMask(kReal, outside)));
    }
    StoreU(Or(Add(start, ToInts(Mul(bin, stride))), dropped), kInt,
           reinterpret_cast<int64_t*>(cells + row));
  }
  return rows;
}

size_t AddVectorsByRule(const Binner& binner, const std::optional<EdgeGuide>& guide,
                        const Column& values, const uint64_t* starts, uint64_t* cells) {
  // Vectors multiply by the stride as doubles, which must hold the product exactly.
  if (values.type == ColumnType::kUint64 || (binner.extent() - 1) * binner.stride > kMaxAxisBins)
    return 0;
  switch (binner.rule) {
    case Binner::Rule::kRegular:
      return AddVectors<RegularIndex, double>(binner, values, starts, cells);
    case Binner::Rule::kCircular:
      return AddVectors<CircularIndex, double>(binner, values, starts, cells);
    case Binner::Rule::kEdges:
      if (guide)
        return AddVectors<GuidedIndex, double>(GuidedBinner(binner, *guide), values, starts, cells);
      return AddVectors<EdgeIndex, double>(binner, values, starts, cells);
    case Binner::Rule::kThresholds:
      return AddVectors<ThresholdIndex, double>(binner, values, starts, cells);
    case Binner::Rule::kInteger:
      return AddVectors<IntegerIndex, int64_t>(binner, values, starts, cells);
    case Binner::Rule::kCategory:
      return AddVectors<StepIndex, int64_t>(binner, values, starts, cells);
    default:
      return 0;
  }
}

void AddBins(const Binner& binner, const std::optional<EdgeGuide>& guide, const Column& values,
             const uint64_t* starts, uint64_t* cells) {
  for (size_t row = AddVectorsByRule(binner, guide, values, starts, cells); row < values.size;
       ++row) {
    cells[row] = CellAt(starts[row], OffsetOfBin(binner, binner.Bin(values, row)));
  }
}

// The compiler vectorises this loop and the next.
template <typename To, typename From>
void Convert(const void* values, size_t count, To* HWY_RESTRICT out) {
  for (size_t i = 0; i < count; ++i) {
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 values are numbers.
    out[i] = static_cast<To>(static_cast<const From*>(values)[i]);
  }
}

// Adds the weights that fill whole vectors, and their squares. Returns how many those are.
#if HWY_TARGET == HWY_SCALAR
size_t AddWeightVectors(double* /*sums*/, const double* /*weights*/, size_t /*count*/) { return 0; }
#else
HWY_INLINE size_t AddWeightVectors(double* sums, const double* weights, size_t count) {
  // Interleaving works within pairs of lanes, so each pair gets a weight from either half.
  static constexpr auto kOrder = [] {
    std::array<int64_t, kLanes> order{};
    for (size_t i = 0; i < kLanes; ++i) order[i] = static_cast<int64_t>(i / 2 + i % 2 * kLanes / 2);
    return order;
  }();
  const auto order = SetTableIndices(kReal, kOrder.data());
  size_t done = 0;
#pragma GCC unroll 2
  for (; done + kLanes <= count; done += kLanes, sums += 2 * kLanes) {
    ReadAhead(weights + done);
    const Reals w = TableLookupLanes(LoadU(kReal, weights + done), order);
    const Reals squares = Mul(w, w);
    StoreU(Add(LoadU(kReal, sums), InterleaveLower(kReal, w, squares)), kReal, sums);
    StoreU(Add(LoadU(kReal, sums + kLanes), InterleaveUpper(kReal, w, squares)), kReal,
           sums + kLanes);
  }
  return done;
}
#endif

template <Storage kStorage>
HWY_INLINE void AddRunOf(Word* HWY_RESTRICT cells, const void* weights, size_t count,
                         double sample) {
  size_t done = 0;
  if constexpr (kStorage == Storage::kWeight) {
    done = AddWeightVectors(reinterpret_cast<double*>(cells), static_cast<const double*>(weights),
                            count);
  }
  for (size_t i = done; i < count; ++i) {
    AddEntry<kStorage>(cells + i * CellWords(kStorage),
                       static_cast<const WeightOf<kStorage>*>(weights)[i], sample);
  }
}

template <Storage kStorage>
void AddRunsOf(Word* cells, std::span<const uint64_t> firsts, const void* weights, size_t width,
               const double* samples) {
  for (size_t row = 0; row < firsts.size(); ++row) {
    if (firsts[row] == kDropped) continue;
    AddRunOf<kStorage>(cells + firsts[row] * CellWords(kStorage),
                       static_cast<const Word*>(weights) + row * width, width,
                       IsMean(kStorage) ? samples[row] : 0);
  }
}

void ToDoubles(const Column& array, double* out) {
  VisitType(array.type,
            [&](auto zero) { Convert<double, decltype(zero)>(array.data, array.size, out); });
}

void ToIntegers(const Column& array, int64_t* out) {
  VisitType(array.type,
            [&](auto zero) { Convert<int64_t, decltype(zero)>(array.data, array.size, out); });
}

void AddRuns(Storage storage, Word* cells, std::span<const uint64_t> firsts, const void* weights,
             size_t width, const double* samples) {
  VisitStorage(storage, [&]<Storage kStorage>(StorageTag<kStorage>) {
    AddRunsOf<kStorage>(cells, firsts, weights, width, samples);
  });
}

}  // namespace
}  // namespace binfleet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace binfleet::cpu {
namespace {

HWY_EXPORT(AddBins);
HWY_EXPORT(AddRuns);
HWY_EXPORT(ToDoubles);
HWY_EXPORT(ToIntegers);

}  // namespace

const double* Widen(const Column& column, size_t first, size_t count, double* buffer) {
  if (column.scalar) {
    std::fill_n(buffer, count, column.At<double>(0));
  } else if (column.type == ColumnType::kFloat64) {
    return static_cast<const double*>(column.data) + first;
  } else {
    HWY_DYNAMIC_DISPATCH(ToDoubles)(column.Slice(first, count), buffer);
  }
  return buffer;
}

const int64_t* Widen(const Column& column, size_t first, size_t count, int64_t* buffer) {
  if (column.scalar) {
    std::fill_n(buffer, count, column.At<int64_t>(0));
  } else if (column.type == ColumnType::kInt64 || column.type == ColumnType::kUint64) {
    return static_cast<const int64_t*>(column.data) + first;
  } else {
    HWY_DYNAMIC_DISPATCH(ToIntegers)(column.Slice(first, count), buffer);
  }
  return buffer;
}

void AddBins(const Binner& binner, const std::optional<EdgeGuide>& guide, const Column& values,
             const uint64_t* starts, uint64_t* cells) {
  HWY_DYNAMIC_DISPATCH(AddBins)(binner, guide, values, starts, cells);
}

void AddRuns(Storage storage, Word* cells, std::span<const uint64_t> firsts, const void* weights,
             size_t width, const double* samples) {
  HWY_DYNAMIC_DISPATCH(AddRuns)(storage, cells, firsts, weights, width, samples);
}

}  // namespace binfleet::cpu
#endif  // HWY_ONCE
