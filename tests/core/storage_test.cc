#include "core/storage.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>
#include <vector>

#include "gtest/gtest.h"

namespace binfleet {
namespace {

constexpr Storage kWeightedMean = Storage::kWeightedMean;

using Cell = std::array<Word, kMaxCellWords>;
using Samples = std::vector<std::pair<double, double>>;  // A weight and a sample.

Cell MeanOf(const Samples& samples, Storage storage = kWeightedMean) {
  Cell cell = {};
  for (const auto& [weight, sample] : samples) AddSample(storage, cell.data(), weight, sample);
  return cell;
}

TEST(StorageTest, AddsPlainCells) {
  std::vector<Word> counts = {(Word{1} << 60) + 1, 2};
  AddCells(Storage::kInt64, counts, std::vector<Word>{1, static_cast<Word>(-5)});
  EXPECT_EQ(counts[0], (Word{1} << 60) + 2);
  EXPECT_EQ(Summarize(Storage::kInt64, &counts[1]).value, -3);

  std::vector<Word> sums = {AsWord(2), AsWord(4)};
  AddCells(Storage::kWeight, sums, std::vector{AsWord(-2), AsWord(4)});
  EXPECT_EQ(Summarize(Storage::kWeight, sums.data()).value, 0);
  EXPECT_EQ(Summarize(Storage::kWeight, sums.data()).variance, 8);
}

TEST(StorageTest, MeansKeepTheirVarianceAtALargeOffset) {
  for (const Storage storage : {Storage::kMean, kWeightedMean}) {
    Cell cell = MeanOf({{1, 1e12 + 1}, {1, 1e12 + 2}, {1, 1e12 + 3}}, storage);
    EXPECT_EQ(Summarize(storage, cell.data()).variance, 1);
    AddCell(storage, cell.data(), MeanOf({{1, 1e12 + 5}, {1, 1e12 + 4}}, storage).data());
    const CellSummary merged = Summarize(storage, cell.data());
    EXPECT_EQ(merged.value, 1e12 + 3);
    EXPECT_EQ(merged.variance, 2.5);
    EXPECT_EQ(merged.sum_of_weights, 5);
  }
}

TEST(StorageTest, MeansSurviveCancellingWeightsInAnyOrderAndSplit) {
  Samples samples = {{-1, 2}, {1, 0}, {1, 4}, {3, 6}};
  do {
    for (auto split = samples.begin(); split != samples.end(); ++split) {
      Cell cell = MeanOf({samples.begin(), split});
      AddCell(kWeightedMean, cell.data(), MeanOf({split, samples.end()}).data());
      const CellSummary summary = Summarize(kWeightedMean, cell.data());
      EXPECT_EQ(summary.value, 5);
      EXPECT_EQ(summary.sum_of_weights_squared, 12);
      EXPECT_EQ(summary.sum_of_deltas_squared, 20);
    }
  } while (std::ranges::next_permutation(samples).found);
}

TEST(StorageTest, EmptyMeansStayEmpty) {
  Cell cell = MeanOf({{0, 1e30}});
  AddCell(kWeightedMean, cell.data(), Cell().data());
  EXPECT_EQ(cell, Cell());
  EXPECT_EQ(Summarize(kWeightedMean, cell.data()).value, 0);
}

TEST(StorageTest, AnInfiniteSampleGivesAnInfiniteMean) {
  constexpr double kInf = std::numeric_limits<double>::infinity();
  EXPECT_EQ(Summarize(kWeightedMean, MeanOf({{1, kInf}, {1, 2}}).data()).value, kInf);
}

}  // namespace
}  // namespace binfleet
