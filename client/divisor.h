#ifndef BINFLEET_CLIENT_DIVISOR_H_
#define BINFLEET_CLIENT_DIVISOR_H_

#include <algorithm>
#include <bit>
#include <cstdint>

namespace binfleet {

// GCC moves absl::uint128 through memory in halves, which stalls the loops over lone cells.
using Uint128 = __uint128_t;

inline uint64_t Low64(Uint128 number) { return static_cast<uint64_t>(number); }
inline uint64_t High64(Uint128 number) { return static_cast<uint64_t>(number >> 64); }

// Divides any uint64 by a multiplication, after Granlund and Montgomery. Finding a lone cell's bins
// takes a division for each axis, and the processor's own would be most of that cell's cost.
class Divisor {
 public:
  // Zero, the extent of an axis with no labels yet, is taken for one.
  explicit Divisor(uint64_t divisor) : divisor_(std::max<uint64_t>(divisor, 1)) {
    const int bits = static_cast<int>(std::bit_width(divisor_ - 1));
    factor_ = Low64((((Uint128{1} << bits) - divisor_) << 64) / divisor_) + 1;
    first_shift_ = std::min(bits, 1);
    second_shift_ = std::max(bits - 1, 0);
  }

  uint64_t Quotient(uint64_t number) const {
    const uint64_t high = High64(Uint128{factor_} * number);
    return (high + ((number - high) >> first_shift_)) >> second_shift_;
  }

  // These two replace `number` by the quotient, and return the remainder.
  uint64_t TakeRemainder(uint64_t& number) const {
    const uint64_t whole = number;
    number = Quotient(whole);
    return whole - number * divisor_;
  }
  uint64_t TakeRemainder(Uint128& number) const {
    const Uint128 whole = number;
    number = High64(whole) == 0 ? Quotient(Low64(whole)) : whole / divisor_;
    return Low64(whole) - Low64(number) * divisor_;
  }

 private:
  uint64_t divisor_;
  uint64_t factor_;
  int first_shift_;
  int second_shift_;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_DIVISOR_H_
