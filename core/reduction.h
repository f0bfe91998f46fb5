// The ways in which the cells that go to one target become one number.
#ifndef BINFLEET_CORE_REDUCTION_H_
#define BINFLEET_CORE_REDUCTION_H_

#include <cmath>
#include <cstdint>
#include <span>

#include "core/storage.h"

namespace binfleet {

// The last two take the values alone. Their partial results are as large as Reduced Double cells.
enum class Reduction : uint8_t {
  kSum,
  kSumOfSquares,  // A Compensated.
  kMaximum,       // A Maximum.
};

// The greatest of some numbers, or NaN if one is NaN. An empty one is all zero bits.
struct Maximum {
  // Keys are ordered as their numbers are, so that a GPU compares them with one atomic.
  BF_HOST_DEVICE static Word KeyOf(double x) {
    if (std::isnan(x)) return ~Word{0};
    return std::signbit(x) ? ~AsWord(x) : AsWord(x) | kSignBit;
  }

  BF_HOST_DEVICE void Add(double x) { Add(Maximum{KeyOf(x), 1}); }
  BF_HOST_DEVICE void Add(Maximum other) {
    if (other.key > key) key = other.key;
    count += other.count;
  }

  // The greatest of `bins` numbers. Those that were not added are zeros, such as unallocated cells.
  BF_HOST_DEVICE double Among(uint64_t bins) const {
    if (count == 0 || (count < bins && key < kSignBit)) return 0;
    return AsDouble(key >= kSignBit ? key ^ kSignBit : ~key);
  }

  static constexpr Word kSignBit = Word{1} << 63;

  Word key = 0;
  uint64_t count = 0;
};

// Combines runs of Maximums of equal length, cell by cell.
inline void AddMaxima(std::span<Word> into, std::span<const Word> from) {
  for (size_t i = 0; i < from.size(); i += 2) {
    Maximum both = {into[i], into[i + 1]};
    both.Add(Maximum{from[i], from[i + 1]});
    into[i] = both.key;
    into[i + 1] = both.count;
  }
}

}  // namespace binfleet

#endif  // BINFLEET_CORE_REDUCTION_H_
