// The arithmetic of reproducible sums, for host and device. docs/internals.md has the reasons.
//
// A weight is first multiplied by its histogram's WeightScale, a power of two that brings it into
// [-1, 1]. It and its square are then rounded to integers, each on its own, and from there on
// everything is addition modulo 2^128 or 2^192. So a kernel may add in any order and through digits
// of any width, and a sum has one representation.
#ifndef BINFLEET_CORE_FIXED_POINT_H_
#define BINFLEET_CORE_FIXED_POINT_H_

#include <cmath>
#include <cstdint>

#include "core/portable.h"

namespace binfleet {

// A two's complement integer. The least significant word comes first.
template <int kWords>
struct Wide {
  BF_HOST_DEVICE bool negative() const { return words[kWords - 1] >> 63 != 0; }

  BF_HOST_DEVICE void Add(const Wide& other) {
    uint64_t carry = 0;
    for (int i = 0; i < kWords; ++i) {
      const uint64_t sum = words[i] + other.words[i];
      words[i] = sum + carry;
      carry = static_cast<uint64_t>(sum < other.words[i]) | static_cast<uint64_t>(words[i] < sum);
    }
  }

  // It has no branch, since the signs of weights cannot be predicted.
  BF_HOST_DEVICE Wide NegatedIf(bool negate) const {
    Wide result = {};
    auto carry = static_cast<uint64_t>(negate);
    for (int i = 0; i < kWords; ++i) {
      result.words[i] = (words[i] ^ -static_cast<uint64_t>(negate)) + carry;
      carry &= static_cast<uint64_t>(result.words[i] == 0);
    }
    return result;
  }

  BF_HOST_DEVICE Wide Abs() const { return NegatedIf(negative()); }

  uint64_t words[kWords];
};

// The top word of either sum counts units of 2^-28, which leaves room for 2^35 weights of 1.
inline constexpr int kTopFractionBits = 28;

// 92 for the sum of w, and 156 for that of w^2.
template <int kWords>
inline constexpr int kFractionBits = kTopFractionBits + 64 * (kWords - 1);

// x * 2^kFractionBits, rounded to the nearest integer with ties away from zero. |x| < 2^35.
template <int kWords>
BF_HOST_DEVICE inline Wide<kWords> ToFixed(double x) {
  constexpr uint64_t kLeadingBit = uint64_t{1} << 52;
  const auto bits = BitCast<uint64_t>(x);
  uint64_t mantissa = (bits & (kLeadingBit - 1)) | kLeadingBit;
  int shift = static_cast<int>(bits >> 52 & 0x7ff) - 1075 + kFractionBits<kWords>;
  if (shift < 0) {
    mantissa = shift < -53 ? 0 : ((mantissa >> (-shift - 1)) + 1) >> 1;
    shift = 0;
  }
  const uint64_t low = mantissa << (shift & 63);
  const uint64_t high = mantissa >> 1 >> (63 - (shift & 63));
  Wide<kWords> result = {};
  for (int i = 0; i < kWords; ++i) {
    result.words[i] = (low & -static_cast<uint64_t>(i == shift >> 6)) |
                      (high & -static_cast<uint64_t>(i - 1 == shift >> 6));
  }
  return result.NegatedIf(bits >> 63 != 0);
}

// The sums of one cell. Without `has_squares` a cell is the two words of `sum`. With them it is
//
//   sum[0] squares[0] sum[1] squares[1] squares[2]
//
// since a GPU must add the low words first to learn their carries, and neighbours share a request.
struct FixedSums {
  BF_HOST_DEVICE static FixedSums OfWeight(double scaled, bool has_squares) {
    return {ToFixed<2>(scaled), has_squares ? ToFixed<3>(scaled * scaled) : Wide<3>{}};
  }

  BF_HOST_DEVICE static FixedSums Read(const uint64_t* cell, bool has_squares) {
    if (!has_squares) return {{{cell[0], cell[1]}}, {}};
    return {{{cell[0], cell[2]}}, {{cell[1], cell[3], cell[4]}}};
  }

  BF_HOST_DEVICE void Write(uint64_t* cell, bool has_squares) const {
    cell[0] = sum.words[0];
    cell[has_squares ? 2 : 1] = sum.words[1];
    if (!has_squares) return;
    cell[1] = squares.words[0];
    cell[3] = squares.words[1];
    cell[4] = squares.words[2];
  }

  BF_HOST_DEVICE void AddTo(uint64_t* cell, bool has_squares) const {
    FixedSums total = Read(cell, has_squares);
    total.sum.Add(sum);
    total.squares.Add(squares);
    total.Write(cell, has_squares);
  }

  Wide<2> sum;
  Wide<3> squares;
};

// More than a scaled weight adds to the top word of either sum. While these add up to less than
// 2^63 over a histogram, no cell of it wraps, and no sum of its cells.
BF_HOST_DEVICE inline uint64_t ScaledMagnitude(double scaled) {
  return static_cast<int64_t>(std::abs(scaled) * (1 << kTopFractionBits)) + 1;
}

// An adder that drops carries, such as NCCL's, can sum up to 2^32 numbers as halves of words.
template <int kWords>
BF_HOST_DEVICE inline void SplitIntoHalves(const Wide<kWords>& number, uint64_t* halves) {
  for (int i = 0; i < 2 * kWords; ++i) halves[i] = number.words[i / 2] >> (i % 2 * 32) & 0xffffffff;
}

template <int kWords>
BF_HOST_DEVICE inline Wide<kWords> JoinHalves(const uint64_t* halves) {
  Wide<kWords> number = {};
  uint64_t carry = 0;
  for (int i = 0; i < 2 * kWords; ++i) {
    carry += halves[i];
    number.words[i / 2] |= (carry & 0xffffffff) << (i % 2 * 32);
    carry >>= 32;
  }
  return number;
}

}  // namespace binfleet

#endif  // BINFLEET_CORE_FIXED_POINT_H_
