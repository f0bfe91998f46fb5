#ifndef BINFLEET_TESTS_KERNELS_RANDOM_INPUT_H_
#define BINFLEET_TESTS_KERNELS_RANDOM_INPUT_H_

#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "core/batch.h"
#include "core/layout.h"

namespace binfleet {

// Makes seeded input, and owns it. Weights and samples are small multiples of a power of two, so
// that their sums are exact in any order.
class RandomInput {
 public:
  explicit RandomInput(uint64_t seed) : engine_(seed) {}

  uint64_t Below(uint64_t limit) { return engine_() % limit; }

  // Values from [low, high), rounded down to a multiple of `step` unless that is 0.
  Column Uniform(ColumnType type, size_t count, double low, double high, double step = 0);

  Column Weights(Storage storage, size_t count, ColumnType type = ColumnType::kFloat64);
  Column Samples(Storage storage, size_t count);  // Absent unless the storage is a mean.

  // Weighted rows for block 0 that cover each axis, stray past its ends and hold a few NaNs.
  Events MakeEvents(const Layout& layout, size_t rows);

  // Cells of the layout's storage, some of them empty.
  std::vector<Word> Cells(Storage storage, size_t count);

 private:
  Column Coordinates(const Axis& axis, size_t rows);

  std::mt19937_64 engine_;
  std::vector<std::vector<char>> arrays_;
};

}  // namespace binfleet

#endif  // BINFLEET_TESTS_KERNELS_RANDOM_INPUT_H_
