// The vector rules here are core/binner.h's, operation for operation. Indices travel as doubles,
// which hold them exactly, because AVX2 can neither convert nor multiply 64-bit integers.
#include "kernels/cpu/simd.h"

#include <algorithm>

#include "kernels/cpu/accumulate.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd.cc"
#include "hwy/foreach_target.h"  // Includes this file again for each target.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace binfleet::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<double> kReal;
constexpr hn::ScalableTag<int64_t> kInt;
using Reals = hn::Vec<decltype(kReal)>;
using Ints = hn::Vec<decltype(kInt)>;

// Added to this, a whole number below 2^51 in magnitude lies in the low bits of the sum.
constexpr double kCarrier = 0x1.8p52;

HWY_INLINE Ints ToInts(Reals whole) {
  const Reals carrier = Set(kReal, kCarrier);
  return Sub(BitCast(kInt, Add(whole, carrier)), BitCast(kInt, carrier));
}

HWY_INLINE Reals ToReals(Ints small) {
  const Reals carrier = Set(kReal, kCarrier);
  return Sub(BitCast(kReal, Add(small, BitCast(kInt, carrier))), carrier);
}

HWY_INLINE Reals Broadcast(int64_t whole) { return Set(kReal, static_cast<double>(whole)); }

HWY_INLINE Reals RegularIndex(const Binner& binner, Reals x) {
  const Reals bins = Broadcast(binner.bins);
  const Reals z = Div(Sub(x, Set(kReal, binner.min)), Set(kReal, binner.delta));
  const Reals index =
      IfThenElse(Lt(z, Broadcast(1)), Max(Floor(Mul(z, bins)), Broadcast(-1)), bins);
  if (binner.overflow) return index;
  return IfThenElse(Eq(z, Broadcast(1)), Broadcast(binner.bins - 1), index);
}

HWY_INLINE Reals CircularIndex(const Binner& binner, Reals x) {
  const Reals bins = Broadcast(binner.bins);
  const Reals z = Div(Sub(x, Set(kReal, binner.min)), Set(kReal, binner.delta));
  return IfThenElse(IsFinite(z), Floor(Mul(Sub(z, Floor(z)), bins)), bins);
}

HWY_INLINE Reals EdgeIndex(const Binner& binner, Reals x) {
  Ints found = Set(kInt, -1);
  for (int64_t left = binner.bins + 2; left > 1; left -= left / 2) {
    const Ints probe = Add(found, Set(kInt, left / 2));
    const auto below = Lt(x, GatherIndex(kReal, binner.edges, probe));
    found = IfThenElse(RebindMask(kInt, below), found, probe);
  }
  if (binner.overflow) return ToReals(found);
  return IfThenElse(Eq(x, Set(kReal, binner.edges[binner.bins])), Broadcast(binner.bins - 1),
                    ToReals(found));
}

HWY_INLINE Reals StepIndex(const Binner& binner, Ints key) {
  Ints offset = Zero(kInt);  // In bytes.
  for (int64_t left = binner.step_count; left > 1; left -= left / 2) {
    const Ints probe = Add(offset, Set(kInt, left / 2 * int64_t{sizeof(Step)}));
    offset = IfThenElse(Lt(key, GatherOffset(kInt, &binner.steps->from, probe)), offset, probe);
  }
  return ToReals(GatherOffset(kInt, &binner.steps->index, offset));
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
template <auto kIndexOf, typename T>
size_t AddVectors(const Binner binner, const Column& column, const uint64_t* starts,
                  uint64_t* cells) {
  const auto* values = static_cast<const T*>(column.data);
  const size_t rows = column.size - column.size % Lanes(kReal);
  const Reals stride = Set(kReal, static_cast<double>(binner.stride));
  const Reals inner_first = Broadcast(binner.underflow ? 1 : 0);
  const Reals last_index = Broadcast(binner.overflow ? binner.bins : binner.bins - 1);
  const Reals nan_bin = Set(kReal, static_cast<double>(binner.extent() - 1));
  const bool keeps_all = binner.underflow && binner.overflow && !binner.nanflow;
  for (size_t row = 0; row < rows; row += Lanes(kReal)) {
    const auto x = LoadU(hn::ScalableTag<T>(), values + row);
    const Reals index = kIndexOf(binner, x);
    const Ints start = LoadU(kInt, reinterpret_cast<const int64_t*>(starts + row));
    Reals bin = Add(index, inner_first);
    Ints dropped = BroadcastSignBit(start);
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

size_t AddVectorsByRule(const Binner& binner, const Column& values, const uint64_t* starts,
                        uint64_t* cells) {
  if (values.type == ColumnType::kUint64) return 0;
  switch (binner.rule) {
    case Binner::Rule::kRegular:
      return AddVectors<RegularIndex, double>(binner, values, starts, cells);
    case Binner::Rule::kCircular:
      return AddVectors<CircularIndex, double>(binner, values, starts, cells);
    case Binner::Rule::kEdges:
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

void AddBins(const Binner& binner, const Column& values, const uint64_t* starts, uint64_t* cells) {
  for (size_t row = AddVectorsByRule(binner, values, starts, cells); row < values.size; ++row) {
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

template <Storage kStorage>
void AddRunOf(Word* HWY_RESTRICT cells, const void* weights, size_t count, double sample) {
  for (size_t i = 0; i < count; ++i) {
    AddEntry<kStorage>(cells + i * CellWords(kStorage),
                       static_cast<const WeightOf<kStorage>*>(weights)[i], sample);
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

void AddRun(Storage storage, Word* cells, const void* weights, size_t count, double sample) {
  VisitStorage(storage,
               [&]<Storage kStorage>() { AddRunOf<kStorage>(cells, weights, count, sample); });
}

}  // namespace
}  // namespace binfleet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace binfleet::cpu {
namespace {

HWY_EXPORT(AddBins);
HWY_EXPORT(AddRun);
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

void AddBins(const Binner& binner, const Column& values, const uint64_t* starts, uint64_t* cells) {
  HWY_DYNAMIC_DISPATCH(AddBins)(binner, values, starts, cells);
}

void AddRun(Storage storage, Word* cells, const void* weights, size_t count, double sample) {
  HWY_DYNAMIC_DISPATCH(AddRun)(storage, cells, weights, count, sample);
}

}  // namespace binfleet::cpu
#endif  // HWY_ONCE
