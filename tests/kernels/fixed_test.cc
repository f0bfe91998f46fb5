// Reproducible sums, bit for bit, against digits that are worked out in floating point.
#include <array>
#include <cmath>
#include <map>
#include <vector>

#include "core/reproducible.h"
#include "tests/kernels/backend_test.h"
#include "tests/projections.h"

namespace binfleet {
namespace {

constexpr std::array<uint64_t, 1> kFirstBlock = {0};

// Sums of weights whose max_weight is the default.
class Expected {
 public:
  explicit Expected(Storage storage) : storage_(storage) {}

  void Add(uint64_t cell, double weight, double sign = 1) {
    if (cell == kDropped) return;
    Digits* sums = cells_[cell].data();
    AddDigits(sign * std::ldexp(weight, 72), sums[0]);
    AddDigits(sign * std::ldexp(weight * weight, 116), sums[1]);
  }

  std::vector<Word> Words(Run cells) const {
    std::vector<Word> words(cells.count * CellWords(storage_));
    for (const auto& [cell, sums] : cells_) {
      if (cell - cells.first >= cells.count) continue;
      const std::array<Word, 3> w = Join(sums[0]);
      const std::array<Word, 3> s = Join(sums[1]);
      std::ranges::copy(storage_ == Storage::kFixedDouble
                            ? std::vector{w[0], w[1]}
                            : std::vector{w[0], s[0], w[1], s[1], s[2]},
                        &words[(cell - cells.first) * CellWords(storage_)]);
    }
    return words;
  }

 private:
  using Digits = std::array<int64_t, 6>;  // In base 2^32.

  static void AddDigits(double value, Digits& digits) {
    double rest = std::round(value);
    for (int64_t& digit : digits) {
      const double above = std::trunc(rest * 0x1p-32);
      digit += static_cast<int64_t>(rest - above * 0x1p32);
      rest = above;
    }
  }

  static std::array<Word, 3> Join(const Digits& digits) {
    std::array<Word, 3> words = {};
    int64_t carry = 0;
    for (size_t i = 0; i < digits.size(); ++i, carry >>= 32) {
      carry += digits[i];
      words[i / 2] |= Word{static_cast<uint32_t>(carry)} << (i % 2 * 32);
    }
    return words;
  }

  const Storage storage_;
  std::map<uint64_t, std::array<Digits, 2>> cells_;
};

// Both signs and full mantissas, from the largest that is allowed to those that round to nothing.
std::vector<double> WildWeights(RandomInput& input, size_t count) {
  std::vector<double> weights = {1e6, -1e6, 0.0, -0.0, 5e-324, 0x1p-73, -0x1.8p-72, 0x1.fp-74};
  while (weights.size() < count) {
    const auto mantissa = static_cast<double>(input.Below(uint64_t{1} << 53));
    const int exponent = -34 - static_cast<int>(input.Below(input.Below(4) == 0 ? 100 : 40));
    weights.push_back(std::ldexp(input.Below(2) == 0 ? mantissa : -mantissa, exponent));
  }
  return weights;
}

std::vector<uint32_t> RandomCells(RandomInput& input, size_t count, uint64_t limit) {
  std::vector<uint32_t> cells(count);
  for (uint32_t& cell : cells) cell = input.Below(limit);
  return cells;
}

// One axis with no flow bins, all reserved, so that a coordinate is its cell.
struct Line {
  Line(Backend& backend, Storage storage, int64_t bins) : expected(storage) {
    Axis axis = Axis::Integer("", 0, bins);
    axis.underflow = axis.overflow = false;
    layout = MakeLayout({axis}, storage);
    store = backend.NewStore(layout).value();
    tiles = FirstTiles(*layout, bins);
    EXPECT_OK(store->Reserve(tiles));
  }

  void Fill(const std::vector<uint32_t>& cells, const Column& weight) {
    EXPECT_OK(store->Fill(
        {.rows = cells.size(), .coordinates = {cells}, .bases = kFirstBlock, .weight = weight}));
    for (size_t i = 0; i < cells.size(); ++i) {
      expected.Add(cells[i], weight.present() ? weight.At<double>(i) : 1);
    }
  }

  bool Matches() const {
    return ReadAll(store->Gather(tiles)).value() ==
           expected.Words({0, tiles.size() * layout->tile_cells()});
  }

  // Every `merge` cells, summed.
  std::unique_ptr<Scratch> Reduced(uint64_t merge) const {
    const uint64_t cells = layout->cells_per_block();
    return store->Project({{{cells, 1, {{0, 0, merge}}}}, {0}}, {0, cells / merge}, {tiles})
        .value();
  }

  std::shared_ptr<const Layout> layout;
  std::unique_ptr<CellStore> store;
  std::vector<uint64_t> tiles;
  Expected expected;
};

TEST_P(BackendTest, FixedFillsAreExactAtEverySize) {
  const std::vector<double> weights =
      WildWeights(input_, GetParam().highway_target ? 5000 : 150000);
  for (const Storage storage : kFixedStorages) {
    for (const auto& [bins, hit] :
         {std::pair(100, 100), {10000, 10000}, {300000, 300000}, {300000, 1}}) {
      Line line(*backend_, storage, bins);
      line.Fill(RandomCells(input_, weights.size(), hit), weights);
      EXPECT_TRUE(line.Matches()) << StorageName(storage) << ", " << hit << " of " << bins;
    }
  }
}

TEST_P(BackendTest, FixedFillsTakeEveryFormOfWeight) {
  const std::vector<uint32_t> cells = RandomCells(input_, 3000, 50);
  for (const Storage storage : kFixedStorages) {
    for (const Column& weight :
         {Column(), Column(-0.1), Column(7),
          input_.Uniform(ColumnType::kFloat32, cells.size(), -1e6, 1e6),
          input_.Uniform(ColumnType::kInt16, cells.size(), -1000, 1000, 1)}) {
      Line line(*backend_, storage, 50);
      line.Fill(cells, weight);
      EXPECT_TRUE(line.Matches()) << StorageName(storage) << ", " << static_cast<int>(weight.type);
    }
  }
}

TEST_P(BackendTest, FixedRowsSpreadTheirWeights) {
  constexpr size_t kRows = 200;
  constexpr size_t kWidth = 40;
  const std::vector<double> weights = WildWeights(input_, kRows * kWidth);
  const std::vector<uint32_t> firsts = RandomCells(input_, kRows, 100);
  for (const Storage storage : kFixedStorages) {
    for (const uint64_t step : {1, 100}) {
      Line line(*backend_, storage, 100 * kWidth);
      std::vector<uint64_t> bases(kWidth);
      for (size_t k = 0; k < kWidth; ++k) bases[k] = k * step;
      ASSERT_OK(line.store->Fill({kRows, kWidth, {firsts}, {}, bases, weights}));
      for (size_t i = 0; i < weights.size(); ++i) {
        line.expected.Add(firsts[i / kWidth] + bases[i % kWidth], weights[i]);
      }
      EXPECT_TRUE(line.Matches()) << StorageName(storage) << ", step " << step;
    }
  }
}

TEST_P(BackendTest, FixedEntriesAndSumsGiveTheSameBits) {
  const std::vector<double> weights = WildWeights(input_, 4000);
  const std::vector<uint32_t> cells = RandomCells(input_, weights.size(), 64);
  for (const Storage storage : kFixedStorages) {
    Line line(*backend_, storage, 64);
    ASSERT_OK(line.store->Scatter({.cells = cells, .weight = weights}));
    for (size_t i = 0; i < cells.size(); ++i) line.expected.Add(cells[i], weights[i]);
    EXPECT_TRUE(line.Matches());

    // Runs that overlap, of the same sums with the other sign, carry through every word.
    Expected opposite(storage);
    for (size_t i = 0; i < cells.size(); ++i) opposite.Add(cells[i], weights[i], -1);
    std::vector<Word> words = line.expected.Words({0, 64});
    for (int copy = 0; copy < 2; ++copy) {
      std::ranges::copy(opposite.Words({0, 64}), std::back_inserter(words));
    }
    ASSERT_OK(line.store->Add({std::vector<binfleet::Run>(3, {0, 64}), words}));
    EXPECT_THAT(ReadAll(line.store->Gather(line.tiles)).value(), testing::Each(0));
  }
}

TEST_P(BackendTest, FixedProjectionsAreExact) {
  const std::vector<double> weights = WildWeights(input_, 10000);
  const std::vector<uint32_t> cells = RandomCells(input_, weights.size(), 60 * 70 * 50);
  for (const Storage storage : kFixedStorages) {
    Line line(*backend_, storage, int64_t{60} * 70 * 50);
    line.Fill(cells, weights);
    for (const auto& [projection, count] : std::vector<std::pair<Projection, uint64_t>>{
             {{{{60, 0}, {70, 0}, {50, 0}}, {0}}, 1},
             {{{{60, 0}, {70, 1}, {50, 0}}, {0}}, 70},
             {{{{60, 50}, {70, 0}, {50, 1}}, {0}}, 3000},
             {{{{60, 3500}, {70, 50}, {50, 1}}, {0}}, 210000}}) {
      Expected sums(storage);
      for (size_t i = 0; i < cells.size(); ++i) {
        sums.Add(ExpectedTarget(projection, cells[i]), weights[i]);
      }
      ASSERT_OK_AND_ASSIGN(const std::vector<Word> found,
                           ReadAll(line.store->Project(projection, {0, count}, {line.tiles})));
      EXPECT_TRUE(found == sums.Words({0, count})) << StorageName(storage) << ", " << count;
    }
  }
}

TEST_P(BackendTest, FixedCellsAreAddedAndSubtractedExactly) {
  const std::vector<double> weights = WildWeights(input_, 1000);
  const std::vector<uint32_t> cells = RandomCells(input_, weights.size(), 32);
  for (const Storage storage : kFixedStorages) {
    Line line(*backend_, storage, 32);
    line.Fill(cells, weights);
    ASSERT_OK_AND_ASSIGN(auto total, backend_->NewScratch(storage, 16));
    // The last negates the values alone, as the subtraction of an independent histogram does.
    for (const Factors factors : {Factors{-1, -1}, {1, 1}, {-1, 1}}) {
      ASSERT_OK(backend_->AddMultiple(*total, *line.Reduced(2), factors));
    }
    Expected sums(storage);
    for (size_t i = 0; i < cells.size(); ++i) sums.Add(cells[i] / 2, -weights[i]);
    EXPECT_EQ(ReadAll(std::move(total)).value(), sums.Words({0, 16}));
  }
}

TEST_P(BackendTest, FixedCellsAreScaledIntoDoubles) {
  Line line(*backend_, Storage::kFixedWeight, 2);
  line.Fill({0, 0, 1}, std::vector{1e6, -0x1p-20, -1e6});
  ASSERT_OK_AND_ASSIGN(auto total, backend_->NewScratch(Storage::kWeight, 1));
  const double unit = 1 / WeightScale(line.layout->spec());
  ASSERT_OK(backend_->AddMultiple(*total, *line.Reduced(2), {3 * unit, 9 * unit * unit}));
  EXPECT_THAT(ReadAll(std::move(total)).value(),
              testing::ElementsAre(AsWord(-0x3p-20), AsWord(18e12)));
}

}  // namespace
}  // namespace binfleet
