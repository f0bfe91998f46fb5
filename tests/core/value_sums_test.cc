#include "core/value_sums.h"

#include <cmath>
#include <random>
#include <vector>

#include "core/portable.h"
#include "gtest/gtest.h"

namespace binfleet {
namespace {

template <typename Value>
void ExpectVectorsEqualSingleRows(double scale, size_t drop_every) {
  constexpr size_t kRows = 2003;
  constexpr uint64_t kShift = 0xfedcba98ffffff00;
  std::mt19937_64 random(drop_every);
  std::vector<uint64_t> cells(kRows);
  std::vector<Value> values(kRows);
  ValueSums expected;
  for (size_t i = 0; i < kRows; ++i) {
    const bool dropped = (i + 1) % drop_every == 0;
    cells[i] = dropped ? kDropped : random() >> 20;
    values[i] = static_cast<Value>(dropped ? NAN : scale * static_cast<double>(random() % 99));
    if (dropped) continue;
    expected.AddSum(cells[i] + kShift, values[i]);
    expected.squares += static_cast<double>(values[i]) * values[i];
  }
  ValueSums sums;
  sums.AddRows(cells, kShift, values.data());
  EXPECT_NEAR(sums.total, expected.total, 1e-12 * expected.total);
  EXPECT_NEAR(sums.squares, expected.squares, 1e-12 * expected.squares);
  for (size_t i = 0; i < kSignedSums; ++i) {
    EXPECT_NEAR(sums.signed_sums[i], expected.signed_sums[i], 1e-5 * std::sqrt(expected.squares));
  }
}

TEST(ValueSumsTest, RowsInVectorsGiveTheSumsOfSingleRows) {
  for (const size_t drop_every : {3, 700, 5000}) {
    for (const double scale : {1e-35, 1.0, 1e35}) {
      ExpectVectorsEqualSingleRows<float>(scale, drop_every);
    }
    for (const double scale : {1e-100, 0.1, 1e100}) {
      ExpectVectorsEqualSingleRows<double>(scale, drop_every);
    }
  }
}

}  // namespace
}  // namespace binfleet
