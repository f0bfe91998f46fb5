#include "core/value_sums.h"

#include <algorithm>
#include <cstring>
#include <numbers>

#include "core/batch.h"

namespace binfleet {
namespace {

constexpr size_t kLanes = 8;
// Signed sums are float32 within a run of this many rows, which keeps their error near 1e-6.
constexpr size_t kRunRows = 512;
// Turns a uniform int32 into a number of variance 1.
constexpr double kToUnitVariance = std::numbers::sqrt3 / 0x1p31;

using Uint32x8 = uint32_t __attribute__((vector_size(32)));
using Int32x8 = int32_t __attribute__((vector_size(32)));
using Uint64x4 = uint64_t __attribute__((vector_size(32)));
using Floatx4 = float __attribute__((vector_size(16)));
using Floatx8 = float __attribute__((vector_size(32)));
using Doublex4 = double __attribute__((vector_size(32)));

// Mixes a key's halves into `low`, for one key or a vector of them. The i-th g is that hash shifted
// left by i bytes, as an int32.
template <typename Words>
[[gnu::always_inline]] inline void HashKey(Words& low, const Words& high) {
  low += high * 0x9e3779b1U;
  low = (low ^ low >> 16) * 0x85ebca6bU;
  low = (low ^ low >> 13) * 0xc2b2ae35U;
  low ^= low >> 16;
}

// Takes a multiple of kLanes rows. Returns false, and adds nothing, if one is dropped or if the
// values do not suit float32.
template <typename Value>
[[gnu::always_inline]] inline bool AddInVectors(std::span<const uint64_t> cells, uint64_t shift,
                                                const Value* values, ValueSums& sums) {
  // The hashes have a loop of their own, since their latency would stall the sums.
  std::array<uint32_t, kRunRows> hashes;
  Uint64x4 any = {};
  for (size_t i = 0; i < cells.size(); i += kLanes) {
    Uint64x4 first;
    Uint64x4 second;
    std::memcpy(&first, &cells[i], sizeof(first));
    std::memcpy(&second, &cells[i + 4], sizeof(second));
    any |= first | second;
    const auto a = reinterpret_cast<Floatx8>(first + shift);
    const auto b = reinterpret_cast<Floatx8>(second + shift);
    // These shuffles stay within 128 bits, which is fast, and leave the middle pairs swapped.
    auto hash =
        reinterpret_cast<Uint32x8>(__builtin_shufflevector(a, b, 0, 2, 8, 10, 4, 6, 12, 14));
    HashKey(hash,
            reinterpret_cast<Uint32x8>(__builtin_shufflevector(a, b, 1, 3, 9, 11, 5, 7, 13, 15)));
    const auto pairs = reinterpret_cast<Uint64x4>(hash);
    const Uint64x4 in_order = __builtin_shufflevector(pairs, pairs, 0, 2, 1, 3);
    std::memcpy(&hashes[i], &in_order, sizeof(in_order));
  }
  Floatx8 sum0 = {};
  Floatx8 sum1 = {};
  Floatx8 sum2 = {};
  Floatx8 sum3 = {};
  Doublex4 total = {};
  Doublex4 squares = {};
  for (size_t i = 0; i < cells.size(); i += kLanes) {
    Uint32x8 hash;
    std::memcpy(&hash, &hashes[i], sizeof(hash));
    const Value* v = values + i;
    const Doublex4 front = {v[0], v[1], v[2], v[3]};
    const Doublex4 back = {v[4], v[5], v[6], v[7]};
    total += front + back;
    squares += front * front + back * back;
    Floatx8 value;
    if constexpr (sizeof(Value) == sizeof(float)) {
      std::memcpy(&value, v, sizeof(value));
    } else {
      value =
          __builtin_shufflevector(__builtin_convertvector(front, Floatx4),
                                  __builtin_convertvector(back, Floatx4), 0, 1, 2, 3, 4, 5, 6, 7);
    }
    sum0 += __builtin_convertvector(reinterpret_cast<Int32x8>(hash), Floatx8) * value;
    sum1 += __builtin_convertvector(reinterpret_cast<Int32x8>(hash << 8), Floatx8) * value;
    sum2 += __builtin_convertvector(reinterpret_cast<Int32x8>(hash << 16), Floatx8) * value;
    sum3 += __builtin_convertvector(reinterpret_cast<Int32x8>(hash << 24), Floatx8) * value;
  }
  static_assert(kDropped >> 63 == 1);
  const bool may_have_dropped = (any[0] | any[1] | any[2] | any[3]) >> 63 != 0;
  const double all_squares = squares[0] + squares[1] + squares[2] + squares[3];
  const bool in_range = all_squares > 1e-50 && all_squares < 1e50;  // False for NaN.
  if (may_have_dropped || !in_range) return false;
  sums.total += total[0] + total[1] + total[2] + total[3];
  sums.squares += all_squares;
  for (size_t lane = 0; lane < kLanes; ++lane) {
    sums.signed_sums[0] += sum0[lane] * kToUnitVariance;
    sums.signed_sums[1] += sum1[lane] * kToUnitVariance;
    sums.signed_sums[2] += sum2[lane] * kToUnitVariance;
    sums.signed_sums[3] += sum3[lane] * kToUnitVariance;
  }
  return true;
}

template <typename Value>
[[gnu::always_inline]] inline void AddInRuns(std::span<const uint64_t> cells, uint64_t shift,
                                             const Value* values, ValueSums& sums) {
  std::array<uint64_t, kRunRows> kept_cells;
  std::array<Value, kRunRows> kept_values;
  for (size_t first = 0; first < cells.size(); first += kRunRows) {
    const size_t rows = std::min(kRunRows, cells.size() - first);
    if (rows % kLanes == 0 &&
        AddInVectors(cells.subspan(first, rows), shift, values + first, sums)) {
      continue;
    }
    size_t kept = 0;
    for (size_t i = first; i < first + rows; ++i) {
      kept_cells[kept] = cells[i];
      kept_values[kept] = values[i];
      kept += cells[i] != kDropped ? 1 : 0;
    }
    const std::span<const uint64_t> whole(kept_cells.data(), kept - kept % kLanes);
    const size_t done = AddInVectors(whole, shift, kept_values.data(), sums) ? whole.size() : 0;
    for (size_t i = done; i < kept; ++i) {
      const double value = kept_values[i];
      sums.AddSum(kept_cells[i] + shift, value);
      sums.squares += value * value;
    }
  }
}

#ifdef __x86_64__
template <typename Value>
[[gnu::target("avx2")]] void AddWithAvx2(std::span<const uint64_t> cells, uint64_t shift,
                                         const Value* values, ValueSums& sums) {
  AddInRuns(cells, shift, values, sums);
}
#endif

template <typename Value>
void AddValues(std::span<const uint64_t> cells, uint64_t shift, const Value* values,
               ValueSums& sums) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return AddWithAvx2(cells, shift, values, sums);
#endif
  AddInRuns(cells, shift, values, sums);
}

}  // namespace

void ValueSums::AddRows(std::span<const uint64_t> cells, uint64_t shift, const float* values) {
  AddValues(cells, shift, values, *this);
}

void ValueSums::AddRows(std::span<const uint64_t> cells, uint64_t shift, const double* values) {
  AddValues(cells, shift, values, *this);
}

void ValueSums::AddSum(uint64_t key, double sum) {
  auto hash = static_cast<uint32_t>(key);
  HashKey(hash, static_cast<uint32_t>(key >> 32));
  total += sum;
  for (size_t i = 0; i < kSignedSums; ++i) {
    signed_sums[i] += static_cast<int32_t>(hash << 8 * i) * kToUnitVariance * sum;
  }
}

}  // namespace binfleet
