// Sums that cancel, multiples of cells, and the likelihood.
#include <cmath>
#include <limits>
#include <vector>

#include "tests/kernels/backend_test.h"
#include "tests/projections.h"

namespace binfleet {
namespace {

using testing::ElementsAre;
using testing::IsNan;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A store of one axis whose first cells hold these numbers.
template <typename Number>
std::unique_ptr<CellStore> StoreOf(Backend& backend, Storage storage,
                                   const std::vector<Number>& numbers) {
  const Run cells = {0, numbers.size() / CellWords(storage)};
  const auto layout = MakeLayout({Axis::Integer("", 0, 1 << 24)}, storage);
  auto store = backend.NewStore(layout).value();
  EXPECT_OK(store->Reserve(FirstTiles(*layout, cells.count)));
  EXPECT_OK(
      store->Set({{&cells, 1}, {reinterpret_cast<const Word*>(numbers.data()), numbers.size()}}));
  return store;
}

// Reduced cells, each the sum of `merge` cells of these numbers.
template <typename Number = double>
std::unique_ptr<Scratch> Reduced(Backend& backend, Storage storage,
                                 const std::vector<Number>& numbers, uint64_t merge = 1) {
  const uint64_t cells = numbers.size() / CellWords(storage);
  const auto tiles = FirstTiles(*MakeLayout({Axis::Integer("", 0, 1 << 24)}, storage), cells);
  return StoreOf(backend, storage, numbers)
      ->Project({{{cells, 1, {{0, 0, merge}}}}, {0}}, {0, cells / merge}, {tiles})
      .value();
}

template <typename Number = double>
std::vector<Number> NumbersOf(Scratch& scratch) {
  std::vector<Word> words(scratch.words());
  EXPECT_OK(scratch.Read(0, words));
  std::vector<Number> numbers;
  for (const Word word : RoundCells(scratch.format(), words)) {
    numbers.push_back(BitCast<Number>(word));
  }
  return numbers;
}

// A cube of ones and 1e-3s, with a lattice of +-1e16 that cancels between the halves of each axis.
struct Cube {
  static constexpr uint64_t kSide = 80;

  Cube() {
    for (uint64_t cell = 0; cell < kSide * kSide * kSide; ++cell) {
      double large = 1e16;
      for (const uint64_t bin : {cell % kSide, cell / kSide % kSide, cell / kSide / kSide}) {
        large *= bin % 5 != 0 ? 0 : bin < kSide / 2 ? 1 : -1;
      }
      values.push_back(large != 0 ? large : cell % 7 == 0 ? 1 : 1e-3);
    }
    for (const Projection& projection : projections) {
      // Every value is a whole multiple of 2^-62. The sums may wrap on the way.
      std::vector<unsigned __int128> sums(kSide);
      for (uint64_t cell = 0; cell < values.size(); ++cell) {
        sums[ExpectedTarget(projection, cell)] += static_cast<__int128>(values[cell] * 0x1p62);
      }
      std::vector<double>& result = exact.emplace_back();
      for (const auto sum : sums) result.push_back(static_cast<double>(sum) * 0x1p-62);
    }
  }

  std::vector<double> values;
  std::vector<Projection> projections = {{{{kSide * kSide * kSide, 0}}, {0}},
                                         {{{kSide, 1}, {kSide * kSide, 0}}, {0}},
                                         {{{kSide, 0}, {kSide, 1}, {kSide, 0}}, {0}},
                                         {{{kSide * kSide, 0}, {kSide, 1}}, {0}},
                                         {{{kSide * kSide, 0}, {kSide, 1, {{0, 0, 7}}}}, {0}}};
  std::vector<std::vector<double>> exact;
};

TEST_P(BackendTest, ProjectsCellsThatCancelAsExactArithmeticDoes) {
  const Cube cube;
  const auto store = StoreOf(*backend_, Storage::kDouble, cube.values);
  const auto tiles = FirstTiles(*MakeLayout({Axis::Integer("", 0, 1 << 24)}, Storage::kDouble),
                                cube.values.size());
  for (size_t i = 0; i < cube.projections.size(); ++i) {
    // The wider window is too large for private copies.
    for (const uint64_t cells : {Cube::kSide, uint64_t{50'000}}) {
      const auto project = [&](std::span<const uint64_t> some) {
        return store->Project(cube.projections[i], {0, cells}, {some}).value();
      };
      const std::vector<double> at_once = NumbersOf(*project(tiles));
      // As the coordinator adds the parts of two workers, which cancel one another.
      const CellFormat format = CellFormat::Reduced(Storage::kDouble);
      std::vector<Word> sum(Cube::kSide * format.words());
      std::vector<Word> part = sum;
      ASSERT_OK(project(std::span(tiles).first(tiles.size() / 3))->Read(0, sum));
      ASSERT_OK(project(std::span(tiles).subspan(tiles.size() / 3))->Read(0, part));
      AddCells(format, sum, part);
      const std::span<const Word> in_parts = RoundCells(format, sum);
      for (size_t bin = 0; bin < Cube::kSide; ++bin) {
        const double exact = cube.exact[i][bin];
        ASSERT_NEAR(at_once[bin], exact, 1e-15 * exact) << "projection " << i << ", bin " << bin;
        ASSERT_NEAR(AsDouble(in_parts[bin]), exact, 1e-14 * exact) << i << ", bin " << bin;
      }
    }
  }
}

TEST_P(BackendTest, ProjectsNanAndInfinityAsPlainAdditionDoes) {
  const std::vector<double> values = {1,     kInfinity, 1e-3,       -kInfinity, 1, -kInfinity,
                                      1,     kInfinity, -kInfinity, 1e16,       1, std::nan(""),
                                      1e308, 1e308,     1,          1e16,       1, -1e16};
  EXPECT_THAT(NumbersOf(*Reduced(*backend_, Storage::kDouble, values, 3)),
              ElementsAre(kInfinity, -kInfinity, IsNan(), IsNan(), kInfinity, 1));
}

TEST_P(BackendTest, AddsMultiplesWithoutLosingWhatCancels) {
  ASSERT_OK_AND_ASSIGN(const auto sum, backend_->NewScratch(Storage::kWeight, 2));
  const auto total = Reduced(*backend_, Storage::kWeight, {1e16, 4, 1, 2, kInfinity, 1, 0, 0}, 2);
  const auto part = Reduced(*backend_, Storage::kWeight, {1e16, 4, 5, 1});
  ASSERT_OK(backend_->AddMultiple(*sum, *total, {0.1, 0.25}));
  ASSERT_OK(backend_->AddMultiple(*sum, *part, {-0.1, 0.25}));
  EXPECT_THAT(NumbersOf(*sum), ElementsAre(testing::DoubleEq(0.1), 2.5, kInfinity, 0.5));
  EXPECT_EQ(backend_->AddMultiple(*sum, *Reduced(*backend_, Storage::kWeight, {1, 1}), {}).code(),
            absl::StatusCode::kInternal);
}

TEST_P(BackendTest, AddsMultiplesOfIntegersExactly) {
  constexpr int64_t kLarge = (int64_t{1} << 60) + 1;
  const auto counts = Reduced<int64_t>(*backend_, Storage::kInt64, {kLarge, -5});
  const auto whole = Reduced<int64_t>(*backend_, Storage::kInt64, {1, 1});
  ASSERT_OK(backend_->AddMultiple(*whole, *counts, {-3}));
  EXPECT_THAT(NumbersOf<int64_t>(*whole), ElementsAre(1 - 3 * kLarge, 16));
  const auto real = Reduced(*backend_, Storage::kDouble, {-0x1p59, 0});
  ASSERT_OK(backend_->AddMultiple(*real, *counts, {0.5}));
  EXPECT_THAT(NumbersOf(*real), ElementsAre(0.5, -2.5));
}

TEST_P(BackendTest, AddsManyCellsOfEveryStorage) {
  constexpr binfleet::Run kCells = {0, 70'001};
  for (const Storage storage : kStorages) {
    const auto layout = MakeLayout({Axis::Integer("", 0, kCells.count)}, storage);
    Reference expected(*layout);
    const auto sum = backend_->NewScratch(storage, kCells.count);
    for (int term = 0; term < 2; ++term) {
      const std::vector<Word> words = input_.Cells(storage, kCells.count);
      expected.Add({{&kCells, 1}, words});
      ASSERT_OK(backend_->AddMultiple(*sum.value(), *Reduced(*backend_, storage, words), {}));
    }
    EXPECT_OK(expected.Compare(0, ReadAll(sum).value())) << StorageName(storage);
  }
}

double Nll(Backend& backend, double n, double mu) {
  return backend
      .SumNll(*Reduced(backend, Storage::kDouble, {n}), *Reduced(backend, Storage::kDouble, {mu}),
              {}, 0)
      .value()
      .Rounded();
}

TEST_P(BackendTest, GivesEachLikelihoodTermToItsLastDigits) {
  // n, mu and mu - n log(mu) + log(n!), from mpmath at 60 digits.
  constexpr double kTerms[][3] = {
      {1e-300, 1e-300, 6.911983122333122e-298},
      {1e-300, 1000000000000000.0, 1000000000000000.0},
      {1000000000000000.0, 1e-300, 7.243143042931244e+17},
      {1.0, 1e-300, 690.7755278982137},
      {1e-20, 3e-20, 4.737587390631127e-19},
      {1e-05, 1e-05, 0.00011935718024698962},
      {0.03, 0.04, 0.11997942086847627},
      {0.5, 0.5, 0.7257913526447274},
      {0.999, 1.25, 1.0266571304364123},
      {1.0, 1.0, 1.0},
      {1.5, 0.25, 2.614124412152755},
      {3.0, 2.5, 1.5428872736055899},
      {7.3, 7.1, 1.9270749476315254},
      {10.0, 31.0, 11.764540528224053},
      {100.0, 34.0, 45.10332309394735},
      {100.0, 33.0, 47.08861940891547},
      {12345.678, 12000.0, 10.56123141230086},
      {1000000000.0, 1000031622.0, 11.78053635386223},
      {1000000000000000.0, 1000000000000000.0, 18.188326730660016},
      {1000000000000000.0, 999999970000000.0, 18.638326739660016},
      {1000000000000000.0, 4000000000000000.0, 1613705638880127.5},
  };
  for (const auto& [n, mu, exact] : kTerms) {
    EXPECT_NEAR(Nll(*backend_, n, mu), exact, 7e-16 * exact) << n << " seen, " << mu << " expected";
  }
  EXPECT_EQ(Nll(*backend_, 0, 0), 0);
  EXPECT_EQ(Nll(*backend_, 0, 2.5), 2.5);
  EXPECT_EQ(Nll(*backend_, 1, 0), kInfinity);
  EXPECT_EQ(Nll(*backend_, 1, kInfinity), kInfinity);
  EXPECT_THAT(Nll(*backend_, -1, 1), IsNan());
  EXPECT_THAT(Nll(*backend_, 1, -1), IsNan());
}

TEST_P(BackendTest, SumsTheLikelihoodOfTheBinsThatCount) {
  // The cells from 1,500 on of a result of 300 x 1,000 bins.
  constexpr size_t kCells = 298'500;
  std::vector<double> weights;
  for (size_t i = 0; i < kCells; ++i) weights.insert(weights.end(), {2.5, 99});
  const auto observed = Reduced(*backend_, Storage::kInt64, std::vector<int64_t>(kCells, 3));
  const auto expected = Reduced(*backend_, Storage::kWeight, weights);
  const double term = Nll(*backend_, 3, 2.5);
  EXPECT_DOUBLE_EQ(backend_->SumNll(*observed, *expected, {}, 1500).value().Rounded(),
                   kCells * term);
  const CountedBins inner[] = {{300, 1, 299}, {1000, 1, 998}};
  EXPECT_DOUBLE_EQ(backend_->SumNll(*observed, *expected, inner, 1500).value().Rounded(),
                   (498 + 297 * 997) * term);
}

}  // namespace
}  // namespace binfleet
