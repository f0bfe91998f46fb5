#include "core/fixed_point.h"

#include <array>
#include <vector>

#include "core/batch.h"
#include "core/reproducible.h"
#include "tests/status_matchers.h"

namespace binfleet {
namespace {

using testing::ElementsAre;

Spec Settled(double max_weight) {
  Spec spec = {.storage = Storage::kWeight, .reproducible = true, .max_weight = max_weight};
  EXPECT_OK(NormalizeStorage(spec));
  return spec;
}

double SumOfSquares(std::initializer_list<double> terms) {
  std::array<Word, 5> cell = {};
  for (const double term : terms) FixedSums{{}, ToFixed<3>(term)}.AddTo(cell.data(), true);
  return Summarize(Settled(1), cell.data()).variance;
}

TEST(FixedPoint, ScalesByAPowerOfTwo) {
  EXPECT_EQ(WeightScale(Settled(0)), 0x1p-20);
  EXPECT_EQ(WeightScale(Settled(4)), 0.25);
  EXPECT_EQ(WeightScale(Settled(4.5)), 0.125);
  EXPECT_EQ(WeightScale(Settled(0.3)), 2);
}

TEST(FixedPoint, RoundsSumsToTheNearestDouble) {
  EXPECT_EQ(SumOfSquares({1, 0x1p-53}), 1);
  EXPECT_EQ(SumOfSquares({1, 0x3p-53}), 1 + 0x1p-51);
  for (const double last : {0x1p-70, 0x1p-156}) {
    EXPECT_EQ(SumOfSquares({1, 0x1p-53, last}), 1 + 0x1p-52);
    EXPECT_EQ(SumOfSquares({-1, -0x1p-53, -last}), -1 - 0x1p-52);
    EXPECT_EQ(SumOfSquares({1, 0x3p-53, -last}), 1 + 0x1p-52);
    EXPECT_EQ(SumOfSquares({0x1p34, last, -0x1p34}), last);
  }
}

TEST(FixedPoint, HalvesAddWithoutCarries) {
  std::array<uint64_t, 6> total = {};
  Wide<3> expected = {};
  for (const double term : {-0x1p-156, 0.1, -1e-20, 3e9, -7e9, 0x1p-156, 1e-40}) {
    std::array<uint64_t, 6> halves = {};
    SplitIntoHalves(ToFixed<3>(term), halves.data());
    for (size_t i = 0; i < total.size(); ++i) total[i] += halves[i];
    expected.Add(ToFixed<3>(term));
    EXPECT_THAT(JoinHalves<3>(total.data()).words, testing::ElementsAreArray(expected.words));
  }
}

TEST(FixedPoint, MagnitudesRunOutBeforeASumWraps) {
  const Spec spec = Settled(1);
  const auto overflows = FailsWith(absl::StatusCode::kOutOfRange, "2^35 times max_weight");
  EXPECT_OK(MagnitudeOfWeights(spec, -1.0, (size_t{1} << 35) - 128));
  EXPECT_THAT(MagnitudeOfWeights(spec, -1.0, size_t{1} << 35), overflows);
  EXPECT_THAT(MagnitudeOfWeights(spec, {}, SIZE_MAX), overflows);

  constexpr Word kHalf = Word{1} << 62;
  for (const std::vector<Word>& cells :
       {std::vector<Word>{0, 0, 2 * kHalf, 0, 0}, {0, 0, -kHalf, 0, 0, 0, 0, 0, 0, kHalf}}) {
    EXPECT_THAT(MagnitudeOfCells(spec.storage, cells), overflows);
  }
}

TEST(FixedPoint, TakesSumsThatFit) {
  std::array<Word, 5> cell = {AsWord(-0x1p34), AsWord(0x1p-156)};
  ASSERT_OK(ToFixedCell(Settled(1), cell.data(), cell.data()));
  EXPECT_THAT(cell, ElementsAre(0, 1, Word{3} << 62, 0, 0));
  cell = {0, AsWord(0x1p35)};
  EXPECT_THAT(ToFixedCell(Settled(1), cell.data(), cell.data()), IsInvalid("cannot hold 3.43"));
}

}  // namespace
}  // namespace binfleet
