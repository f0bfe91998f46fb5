// The sums by which a ledger compares tasks. Every row of a keyed task passes through them.
#ifndef BINFLEET_CORE_VALUE_SUMS_H_
#define BINFLEET_CORE_VALUE_SUMS_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace binfleet {

inline constexpr size_t kSignedSums = 4;

// Sums of a value v that each row has.
struct ValueSums {
  // Adds rows whose keys are `cells[i] + shift`, and skips kDropped cells.
  void AddRows(std::span<const uint64_t> cells, uint64_t shift, const float* values);
  void AddRows(std::span<const uint64_t> cells, uint64_t shift, const double* values);
  // Adds the sum of a cell's values, and leaves `squares` to the caller.
  void AddSum(uint64_t key, double sum);

  double total = 0;
  // Of v * g(key), each with its own pseudo-random g of mean near 0 and variance 1. Ledgers store
  // them, so g can never change.
  std::array<double, kSignedSums> signed_sums = {};
  // Of v^2, or an estimate if the rows came summed. It only sets how much rounding is tolerated.
  double squares = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_CORE_VALUE_SUMS_H_
