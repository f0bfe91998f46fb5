// Vectors of whole numbers, which travel as doubles because AVX2 can neither convert nor multiply
// 64-bit integers. Include it after Highway; the guard lets it in once for each target.
#if defined(BINFLEET_KERNELS_CPU_LANES_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef BINFLEET_KERNELS_CPU_LANES_H_
#undef BINFLEET_KERNELS_CPU_LANES_H_
#else
#define BINFLEET_KERNELS_CPU_LANES_H_
#endif

#include <cstddef>
#include <cstdint>

#include "hwy/highway.h"
#include "kernels/cpu/tuning.h"

HWY_BEFORE_NAMESPACE();
namespace binfleet::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<double> kReal;
inline constexpr hn::ScalableTag<int64_t> kInt;
inline constexpr size_t kLanes = MaxLanes(kReal);
using Reals = hn::Vec<decltype(kReal)>;
using Ints = hn::Vec<decltype(kInt)>;

// Adding this constant puts a whole number below 2^51 in magnitude in the low bits of the sum.
inline constexpr double kCarrier = 0x1.8p52;

HWY_INLINE Ints ToInts(Reals whole) {
  const Reals carrier = Set(kReal, kCarrier);
  return Sub(BitCast(kInt, Add(whole, carrier)), BitCast(kInt, carrier));
}

HWY_INLINE Reals ToReals(Ints small) {
  const Reals carrier = Set(kReal, kCarrier);
  return Sub(BitCast(kReal, Add(small, BitCast(kInt, carrier))), carrier);
}

HWY_INLINE Reals Broadcast(int64_t whole) { return Set(kReal, static_cast<double>(whole)); }

// NaN gives `highest`, since that is Min's second operand.
HWY_INLINE Reals Within(Reals x, Reals lowest, Reals highest) {
  return Max(Min(x, highest), lowest);
}

// The values of `table` at these indices, which are not negative.
template <typename T>
HWY_INLINE auto LookUp(const T* table, Ints indices) {
  static_assert(sizeof(T) == sizeof(double));
  const hn::ScalableTag<T> tag;
#if HWY_TARGET == HWY_AVX2
  // A gather waits for the old contents of its target, which may be the last result of the previous
  // rows. GCC clears the target only if it cannot tell that the mask is full.
  const __m256d mask = BitCast(kReal, Not(indices)).raw;
  const auto* numbers = reinterpret_cast<const double*>(table);
  return BitCast(
      tag, Reals{_mm256_mask_i64gather_pd(Zero(kReal).raw, numbers, indices.raw, mask, sizeof(T))});
#else
  return GatherIndex(tag, table, indices);
#endif
}

// Prefetches the input kReadAheadBytes after `next`. That may be past the array's end.
HWY_INLINE void ReadAhead(const void* next) {
  __builtin_prefetch(static_cast<const char*>(next) + kReadAheadBytes);
}

}  // namespace binfleet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // BINFLEET_KERNELS_CPU_LANES_H_
