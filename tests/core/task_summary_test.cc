#include "core/task_summary.h"

#include <algorithm>
#include <random>
#include <vector>

#include "tests/status_matchers.h"

namespace binfleet {
namespace {

using Result = Comparison::Result;

constexpr int kTrials = 40;

struct Rows {
  std::vector<uint64_t> cells;
  std::vector<double> weights;
};

// Bins, rows, and the mean of weights whose deviation is 1.
class TaskSummaryTest : public testing::TestWithParam<std::tuple<int64_t, size_t, double>> {
 protected:
  Rows Draw() {
    std::normal_distribution<double> weight(std::get<2>(GetParam()));
    Rows rows;
    for (size_t i = 0; i < std::get<1>(GetParam()); ++i) {
      rows.cells.push_back(1 + random_() % std::get<0>(GetParam()));
      rows.weights.push_back(weight(random_));
    }
    return rows;
  }

  // Each trial has a name of its own, and so another g.
  HistogramDigest Digest(const Rows& rows, const std::string& prefix = "h") const {
    DigestBuilder builder(absl::StrCat(prefix, trial_), *layout_);
    builder.AddRows(rows.cells, 1, rows.weights, {});
    return builder.Finish(/*weighted=*/true).value();
  }

  Result CompareRows(const Rows& first, const Rows& second) const {
    return Compare(SummarizeTask(std::vector{Digest(first)}), std::vector{Digest(second)}).result;
  }

  const std::shared_ptr<const Layout> layout_ =
      Layout::Create({{Axis::Regular("x", std::get<0>(GetParam()), 0, 1)}}).value();
  std::mt19937_64 random_{7};
  int trial_ = 0;
};

TEST_P(TaskSummaryTest, PassesOverRounding) {
  const Rows rows = Draw();
  for (; trial_ < kTrials; ++trial_) {
    Rows rounded = rows;
    for (double& weight : rounded.weights) weight = static_cast<float>(weight * (1 + 2e-7));
    for (size_t i = 0; i < rows.cells.size() / 20'000; ++i) {
      ++rounded.cells[random_() % rows.cells.size()];
    }
    std::ranges::reverse(rounded.cells);
    std::ranges::reverse(rounded.weights);
    ASSERT_EQ(CompareRows(rows, rounded), Result::kSame) << trial_;
  }
}

TEST_P(TaskSummaryTest, CatchesASmallFactorAndOtherRowsWithTheSameWeights) {
  const Rows rows = Draw();
  Rows scaled = rows;
  for (double& weight : scaled.weights) weight *= 1.001;
  const Rows redrawn = {Draw().cells, rows.weights};
  for (; trial_ < kTrials; ++trial_) {
    ASSERT_EQ(CompareRows(rows, scaled), Result::kDifferent) << trial_;
    ASSERT_EQ(CompareRows(rows, redrawn), Result::kDifferent) << trial_;
  }
}

TEST_P(TaskSummaryTest, LargeWeightsElsewhereHideNoChange) {
  const Rows small = Draw();
  Rows large = Draw();
  for (double& weight : large.weights) weight *= 1e12;
  Rows scaled = small;
  for (double& weight : scaled.weights) weight *= 1.001;
  const auto task = [&](const Rows& rows) { return std::vector{Digest(large, "g"), Digest(rows)}; };
  const TaskContents counted = SummarizeTask(task(small));
  EXPECT_EQ(Compare(counted, task(small)).result, Result::kSame);
  EXPECT_EQ(Compare(counted, task(scaled)).result, Result::kDifferent);
  EXPECT_EQ(Compare(counted, task({Draw().cells, small.weights})).result, Result::kDifferent);
}

TEST_P(TaskSummaryTest, ComparesWhatRemainsOnceAHistogramIsErased) {
  const Rows erased = Draw();
  const Rows rows = Draw();
  const Rows redrawn = {Draw().cells, rows.weights};
  Rows rounded = rows;
  Rows scaled = rows;
  for (double& weight : rounded.weights) weight = static_cast<float>(weight * (1 + 2e-7));
  for (size_t i = 0; i < rows.cells.size() / 20'000; ++i) ++rounded.cells[i];
  for (double& weight : scaled.weights) weight *= 1.001;
  for (; trial_ < kTrials / 4; ++trial_) {
    TaskContents counted = SummarizeTask(std::vector{Digest(erased, "g"), Digest(rows)});
    EraseFromContents({counted.histograms[0]->name}, counted);
    ASSERT_TRUE(CheckContents(counted).ok());
    for (const auto& [repeat, result] : {std::pair<const Rows*, Result>{&rounded, Result::kSame},
                                         {&scaled, Result::kDifferent},
                                         {&redrawn, Result::kDifferent}}) {
      const std::vector digests = {Digest(*repeat)};
      ASSERT_EQ(Compare(counted, digests).result, result) << trial_;
      const TaskContents other = SummarizeTask(digests);
      ASSERT_EQ(CompareSummaries({&counted, 1}, {&other, 1}).result, result) << trial_;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, TaskSummaryTest,
                         testing::Combine(testing::Values(25, 10'000'000),
                                          testing::Values(10, 100'000),
                                          testing::Values(0.0, 0.2, 10.0)));

TEST(DigestTest, DoesNotDependOnTheNumbersOfBlocksOrOnWhoSumsTheRows) {
  const auto layout =
      Layout::Create({{Axis::StrCategory("p", {}, /*growth=*/true), Axis::Regular("x", 2, 0, 1)}})
          .value();
  DigestBuilder rows("h", *layout);
  rows.AddBlock(0, {"tt"});
  rows.AddBlock(1, {"dy"});
  rows.AddRows(std::vector<uint64_t>{1, 6, kDropped, 1}, 1, std::vector{1.0, 2.0, 9.0, 4.0}, {});
  const TaskContents counted = SummarizeTask(std::vector{rows.Finish(true).value()});
  const auto summed = [&](const char* second, const char* fourth) {
    DigestBuilder cells("h", *layout);
    cells.AddBlock(1, {second});
    cells.AddBlock(3, {fourth});
    cells.AddCells(
        {std::vector<binfleet::Run>{{6, 1}, {13, 1}}, std::vector{AsWord(2), AsWord(5)}});
    return Compare(counted, std::vector{cells.Finish(true).value()}).result;
  };
  EXPECT_EQ(summed("dy", "tt"), Result::kSame);
  EXPECT_EQ(summed("tt", "dy"), Result::kDifferent);
  EXPECT_EQ(summed("dy", "wjets"), Result::kDifferent);
}

}  // namespace
}  // namespace binfleet
