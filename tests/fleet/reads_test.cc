// Selections, sums and likelihoods on the workers. tests/python compares random ones with hist's.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "tests/fleet/fleet_fixture.h"

namespace binfleet {
namespace {

using absl::StatusCode;
using testing::ElementsAre;

class ReadsTest : public FleetTest {};
INSTANTIATE_FOR_EACH_DEVICE(ReadsTest);

Selection OfProcess(const char* process) {
  return {.histogram = "h", .indices = {{0, Pick{Locator::At(process)}}}};
}

double PlainNll(double n, double mu) { return mu - n * std::log(mu) + std::lgamma(n + 1); }

TEST_P(ReadsTest, IndicesChainAndSendCutBinsToTheFlowBins) {
  const Book book = MakeBook({{Axis::Regular("x", 8, 0, 8)}});
  std::vector<double> x;
  std::vector<int> weight;
  for (int bin = 0; bin < 10; ++bin) {
    x.push_back(bin - 0.5);
    weight.push_back(1 << bin);
  }
  ASSERT_OK(FillOnce(book, {{x}, weight}));
  Selection selection = {.histogram = "h", .indices = {{0, Slice{Locator::At(1.5), {}, 2}}}};
  EXPECT_THAT(Values(book.Read(selection)), ElementsAre(3, 12, 48, 192, 768));
  selection.indices.push_back({0, Slice{{}, Locator::Index(-1)}});
  EXPECT_THAT(Values(book.Read(selection)), ElementsAre(3, 12, 48, 960));
  EXPECT_DOUBLE_EQ(book.Read(selection)->spec.axes[0].stop, 5);  // Rounded as boost rounds it.
  selection.indices.push_back({0, Sum{Locator::Index(1), {}}});
  EXPECT_THAT(Values(book.Read(selection)), ElementsAre(1008));
  selection.indices.push_back({0, Sum()});
  EXPECT_THAT(book.Read(selection), IsInvalid("removed"));
  selection.indices = {{0, Pick{Locator::Index(8)}}};
  EXPECT_THAT(book.Read(selection), FailsWith(StatusCode::kOutOfRange, "axis 'x'"));
  EXPECT_THAT(book.Read({"h", {{1}}}), IsInvalid("no axis 1"));
}

TEST_P(ReadsTest, ASumStaysExactWhereTheWorkersCancel) {
  const Book book = MakeBook({{Cells("x", 1 << 20)}}, Placement::kSharded);
  // Ranges go round the three workers, so each of these is on another.
  ASSERT_OK(FillOnce(book, {{std::vector{0, 4096, 8192, 1}}, std::vector{1e16, 0.25, -1e16, 0.5}}));
  EXPECT_EQ(Total(book).value(), 0.75);
}

TEST_P(ReadsTest, ATotalLessOnePartGivesTheRest) {
  const Book book =
      MakeBook({{Axis::StrCategory("process", {}, true), Cells("x", 5000)}, Storage::kWeight});
  ASSERT_OK(FillOnce(book, {{std::vector<std::string>{"a", "b", "c"}, 7}, std::vector{2, 3, 4}}));
  const Selection total = {"h", {{1}}};
  const CellSummary rest = book.ReadSum({{total}, {OfProcess("b"), 1, true}})->Summary(7);
  EXPECT_THAT((std::array{rest.value, rest.variance}), ElementsAre(6, 20));
  const CellSummary difference =
      book.ReadSum({{OfProcess("c")}, {OfProcess("a"), -0.5}})->Summary(7);
  EXPECT_THAT((std::array{difference.value, difference.variance}), ElementsAre(3, 17));
  EXPECT_THAT(book.ReadSum({{total}, {{"h"}}}), IsInvalid("axes"));
  EXPECT_THAT(book.Read(OfProcess("d")), FailsWith(StatusCode::kNotFound, "'d'"));
}

TEST_P(ReadsTest, GroupsAreDividedByTheirEnvelope) {
  const Book book =
      MakeBook({{Axis::StrCategory("process", {}, true), Cells("x", 100000)}}, Placement::kSharded);
  ASSERT_OK(FillOnce(book, {{std::vector<std::string>{"a", "b", "c"}, 7}, std::vector{2, 6, 4}}));
  const Terms grouped = {
      {{.histogram = "h", .indices = {{0, GroupLabels{{{"ab", {"a", "b"}}, {"c", {"c"}}}}}}}}};
  const auto of = [](Operation operation) {
    return Selection{.operation = std::make_shared<Operation>(std::move(operation))};
  };
  const Terms greatest = {{of({Operation::Kind::kMax, {grouped}})}};
  Selection ratio = of({Operation::Kind::kQuotient, {grouped, greatest}});
  ratio.indices = {{1, Pick{Locator::Index(7)}}};
  EXPECT_THAT(Values(book.Read(ratio)), ElementsAre(1, 0.5));
  EXPECT_THAT(book.ReadSpec({{ratio}})->axes[0].labels, ElementsAre(Label("ab"), Label("c")));
}

TEST_P(ReadsTest, ADifferenceOfCountsHasNoVariance) {
  const Book book = MakeBook({{Axis::StrCategory("process", {}, true)}, Storage::kInt64});
  ASSERT_OK(FillOnce(book, {{std::vector<std::string>{"a", "a", "b"}}}));
  const CellSummary difference = book.ReadSum({{OfProcess("a")}, {OfProcess("b"), -1}})->Summary(0);
  EXPECT_EQ(difference.value, 1);
  EXPECT_TRUE(std::isnan(difference.variance));
  EXPECT_THAT(book.ReadSum({{OfProcess("b")}, {OfProcess("a"), 1, true}}),
              IsInvalid("count of -1"));
}

TEST_P(ReadsTest, TermsThatUniteTheirLabelsMustCountOneAnother) {
  const Book book = MakeBook({{Axis::StrCategory("process", {}, true)}});
  ASSERT_OK(FillOnce(book, {{std::vector<std::string>{"ttH", "ww", "ww", "ttZ"}}}));
  const auto term = [](const char* pattern, UniteLabels step) {
    return Term{{"h", {}, {{0, Match{{pattern}}}, {0, step}, {0, Pick{Locator::Index(-1)}}}}};
  };
  EXPECT_THAT(Values(book.ReadSum({term("tt?", {0, 1}), term("w*", {1, 0})})), ElementsAre(2));
  for (const UniteLabels& step : {UniteLabels{0, 0}, UniteLabels{1, 1}, UniteLabels{2, 0}}) {
    EXPECT_THAT(book.ReadSum({term("tt?", {0, 1}), term("w*", step)}), IsInvalid("one another"));
  }
}

TEST_P(ReadsTest, TheLikelihoodOfPartsOnDifferentWorkers) {
  const Book book =
      MakeBook({{Axis::StrCategory("process", {}, true), Axis::Integer("x", 0, 5000)}});
  const std::vector<int> x = {-1, 3, 4500};
  ASSERT_OK(FillOnce(book, {{"data", x}, std::vector{1, 4, 0}}));
  ASSERT_OK(FillOnce(book, {{"signal", x}, std::vector{1.0, 0.5, 1.0}}));
  ASSERT_OK(FillOnce(book, {{"background", x}, std::vector{1.0, 2.0, 0.25}}));
  const Terms data = {{OfProcess("data")}};
  const Terms model = {{OfProcess("signal"), 1.5}, {OfProcess("background")}};
  const double inner = PlainNll(4, 2.75) + 1.75;
  EXPECT_NEAR(book.PoissonNll(data, model).value(), inner, 1e-14);
  EXPECT_NEAR(book.PoissonNll(data, model, true).value(), inner + PlainNll(1, 2.5), 1e-14);
  EXPECT_EQ(book.PoissonNll(model, data).value(), INFINITY);
  EXPECT_THAT(book.PoissonNll(data, {}), IsInvalid("term"));
}

TEST_P(ReadsTest, TheLikelihoodOfTwoHugeHistogramsMovesNoCells) {
  Start();
  const std::vector<Axis> axes = {Cells("x", 1'000'000), Cells("y", 1'000'000)};
  const Book book = Connect()
                        .CreateBook("book", {{"data", {axes, Storage::kInt64}},
                                             {"model", {axes, Storage::kWeight}}})
                        .value();
  std::vector<int> x(30);
  for (int i = 0; i < 30; ++i) x[i] = i * 33'333;
  Task task = book.NewTask();
  ASSERT_OK(task.Add("model", {{x, x}, 2.5}));
  ASSERT_OK(task.Add(
      "data",
      {{std::vector(x.rbegin(), x.rend() - 10), std::vector(x.rbegin(), x.rend() - 10)}, 3}));
  ASSERT_OK(task.Commit());
  EXPECT_NEAR(book.PoissonNll({{{"data"}}}, {{{"model"}}}).value(), 20 * PlainNll(3, 2.5) + 25,
              1e-13);
  EXPECT_EQ(Status().merges.grpc + Status().merges.nccl, 0);
}

// 256 ranges, of which each is a window.
constexpr int kModelCells = 1 << 21;
constexpr int kDataStep = 5003;

double ModelAt(int cell) { return 0.5 + cell % 7; }

// "model" has every cell, and "data" a count in every kDataStep-th. Returns their likelihood.
double FillModelAndData(const Book& with_model, const Book& with_data, bool data_backwards) {
  std::vector<int> cells(kModelCells);
  std::iota(cells.begin(), cells.end(), 0);
  std::vector<double> weights(kModelCells);
  std::ranges::transform(cells, weights.begin(), ModelAt);
  Task task = with_model.NewTask();
  EXPECT_OK(task.Add("model", {{cells}, weights}));
  EXPECT_OK(task.Commit());

  long double nll = std::accumulate(weights.begin(), weights.end(), 0.0L);
  std::vector<int> seen;
  for (int cell = 0; cell < kModelCells; cell += kDataStep) {
    seen.push_back(cell);
    nll += PlainNll(3, ModelAt(cell)) - ModelAt(cell);
  }
  const auto middle = seen.begin() + std::ssize(seen) / 3;
  std::vector<std::vector<int>> parts = {{seen.begin(), middle}, {middle, seen.end()}};
  if (data_backwards) std::swap(parts[0], parts[1]);
  for (const std::vector<int>& part : parts) {
    Task counting = with_data.NewTask();
    EXPECT_OK(counting.Add("data", {{part}, 3}));
    EXPECT_OK(counting.Commit());
  }
  return static_cast<double>(nll);
}

Book BookModelAndData(const Fleet& fleet, const std::string& name) {
  const std::vector<Axis> axes = {Cells("x", kModelCells)};
  return fleet
      .CreateBook(name, {{"data", {axes, Storage::kInt64}}, {"model", {axes, Storage::kWeight}}})
      .value();
}

TEST_P(ReadsTest, FewCountsAgainstADenseModelTakeOneCallToEachWorker) {
  Start();
  const Book book = BookModelAndData(Connect(), "book");
  const double nll = FillModelAndData(book, book, /*data_backwards=*/true);
  EXPECT_NEAR(book.PoissonNll({{{"data"}}}, {{{"model"}}}).value(), nll, 1e-14 * nll);
  EXPECT_EQ(Status().merges.grpc, 1);
  EXPECT_EQ(Status().merges.nccl, 0);
  EXPECT_EQ(book.PoissonNll({{{"model"}}}, {{{"data"}}}).value(), INFINITY);
}

TEST_P(ReadsTest, ALikelihoodHasMoreWindowsThanOneCallTakes) {
  Start({.workers = 1});
  const Book book = BookModelAndData(Connect(), "book");
  const double nll = FillModelAndData(book, book, /*data_backwards=*/false);
  EXPECT_NEAR(book.PoissonNll({{{"data"}}}, {{{"model"}}}).value(), nll, 1e-14 * nll);
}

TEST_P(ReadsTest, ALikelihoodHasWindowsOnOneWorkerAndOnTwo) {
  Start({.workers = 2});
  const Book model = BookModelAndData(Connect(), "model");
  const Book data = BookModelAndData(Connect(), "data");
  const double nll = FillModelAndData(model, data, /*data_backwards=*/true);
  const Terms expected = {{{.histogram = "model", .book = 1}}};
  EXPECT_NEAR(data.PoissonNll({{{"data"}}}, expected, false, {&model, 1}).value(), nll,
              1e-14 * nll);
  EXPECT_GT(Status().merges.grpc + Status().merges.nccl, 2);
}

TEST_P(ReadsTest, ABinOrAFewAreAskedOfTheirOwnerAlone) {
  const Book book = MakeBook({{Cells("x", 1 << 20)}}, Placement::kSharded);
  // Ranges go round the three workers, so each of these is on another.
  ASSERT_OK(FillOnce(book, {{std::vector{4095, 4096, 8192}}, std::vector{1, 2, 3}}));
  const auto bin = [&](int index) {
    return Values(book.Read({.histogram = "h", .indices = {{0, Pick{Locator::Index(index)}}}}));
  };
  EXPECT_THAT(bin(4095), ElementsAre(1));
  EXPECT_THAT(bin(4096), ElementsAre(2));
  EXPECT_THAT(bin(8193), ElementsAre(0));
  EXPECT_THAT(bin(500'000), ElementsAre(0));  // Nobody has its range.
  const Slice few = {Locator::Index(4096), Locator::Index(4098)};
  EXPECT_THAT(Values(book.Read({.histogram = "h", .indices = {{0, few}}})), ElementsAre(2, 0));
  EXPECT_EQ(Status().merges.grpc + Status().merges.nccl, 0);

  EXPECT_EQ(Total(book).value(), 6);
  EXPECT_EQ(Status().merges.grpc, 1);
  EXPECT_EQ(Status().merges.nccl, 0);
}

TEST_P(ReadsTest, ABookIsClosedUntilItsRestoreHasEnded) {
  Start();
  const Book book =
      Connect().BeginRestore("book", {{"h", {{Cells("x", 2)}, Storage::kInt64}}}).value();
  const binfleet::Run both = {0, 2};
  const std::vector<Word> cells = {3, 4};
  const std::vector<TaskKey> keys = {{"a", EntryRange{0, 5}}};
  for (const bool last : {false, true}) {
    const auto closed = FailsWith(StatusCode::kFailedPrecondition, "being restored");
    EXPECT_THAT(Total(book), closed);
    EXPECT_THAT(FillOnce(book, {{0}}), closed);
    Task part = book.NewRestoreTask(last);
    ASSERT_OK(part.AddCells("h", {{&both, 1}, cells}));
    ASSERT_OK(part.AddKeys(std::span(keys).first(last ? 1 : 0)));
    ASSERT_OK(part.Commit());
  }
  EXPECT_EQ(FillOnce(book, {{0}}, keys[0]).value(), Outcome::kDuplicate);
  Task again = book.NewTask();
  ASSERT_OK(again.AddCells("h", {{&both, 1}, cells}));
  ASSERT_OK(again.AddKeys(keys));
  EXPECT_THAT(again.Commit(), IsInvalid("count twice"));
  EXPECT_THAT(Values(book.Read({"h"})), ElementsAre(6, 8));
}

}  // namespace
}  // namespace binfleet
