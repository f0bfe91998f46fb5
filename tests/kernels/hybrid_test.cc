// The hybrid store, on both sides of the point where a tile turns dense.
#include <algorithm>
#include <map>
#include <numeric>
#include <random>
#include <set>

#include "core/cell_memory.h"
#include "core/limits.h"
#include "core/tile_lists.h"
#include "kernels/sparse/hybrid_store.h"
#include "kernels/sparse/sort_order.h"
#include "kernels/sparse/sparse_sum.h"
#include "tests/kernels/backend_test.h"
#include "tests/projections.h"
#include "tests/status_matchers.h"

namespace binfleet {
namespace {

// Lists use no vector instructions, so one Highway target serves.
class HybridTest : public BackendTest {};
INSTANTIATE_TEST_SUITE_P(All, HybridTest,
                         testing::Values(BackendChoice{"cpu"},
                                         BackendChoice{.name = "cpu_threads", .threads = 4},
                                         BackendChoice{.name = "cuda", .device = {.cuda = true}}),
                         [](const auto& choice) { return choice.param.name; });

constexpr std::array<uint64_t, 1> kOnlyBlock = {0};
constexpr uint64_t kSide = 512;

using CellsByNumber = std::map<uint64_t, std::vector<Word>>;

CellsByNumber ReadFilledCells(HybridStore& store, size_t limit = 50'000) {
  CellsByNumber cells;
  const size_t words = store.layout().cell_words();
  for (uint64_t first = 0; first != kNoEnd;) {
    const SparseCells piece = store.ReadFilled(first, limit).value();
    for (size_t i = 0; i < piece.numbers.size(); ++i) {
      EXPECT_TRUE(piece.numbers[i] >= first && piece.numbers[i] < piece.end);
      const Word* cell = &piece.words[i * words];
      if (IsEmpty(cell, words)) continue;
      EXPECT_TRUE(cells.empty() || cells.rbegin()->first < piece.numbers[i]);
      cells.emplace_hint(cells.end(), piece.numbers[i], std::vector(cell, cell + words));
    }
    first = piece.end;
  }
  return cells;
}

std::vector<Word> ReadDense(HybridStore& store) {
  const size_t words = store.layout().cell_words();
  std::vector<Word> all(store.layout().cells_per_block() * words);
  EXPECT_OK(store.ReadAll(store.layout().cells_per_block(), [&](const Sums& sums) {
    const Word* from = sums.words.data();
    for (const Run& run : sums.runs) {
      std::copy_n(from, run.count * words, &all[run.first * words]);
      from += run.count * words;
    }
    return absl::OkStatus();
  }));
  return all;
}

absl::StatusOr<std::unique_ptr<Scratch>> ProjectInSteps(HybridStore& store, Backend& backend,
                                                        const ScaledProjection& term,
                                                        Storage storage) {
  BF_ASSIGN_OR_RETURN(HybridStore::Parts parts, store.Select(term.projection, term.window));
  BF_ASSIGN_OR_RETURN(auto sum, backend.NewScratch(storage, term.window.count));
  while (!parts.empty()) {
    BF_RETURN_IF_ERROR(
        store.AddTerm(parts.Take(40'000, store.layout().tile_shift()), term, storage, sum));
  }
  return sum;
}

// The same window from filled cells, a few thousand at a time.
std::vector<Word> ProjectFilled(HybridStore& store, const ScaledProjection& term, Storage storage) {
  const CellFormat format = CellFormat::Reduced(storage);
  std::vector<Word> words(term.window.count * format.words());
  const auto fetch = [&store](uint64_t first) { return store.ReadFilled(first, 20'000); };
  for (uint64_t first = 0; first != kNoEnd;) {
    SparseSum sum(storage, term.reduction, first, 30'000);
    EXPECT_OK(sum.AddTerm(term.projection, term.factors, store.layout().storage(), fetch,
                          absl::OkStatus));
    const SparseCells piece = std::move(sum).Finish();
    for (size_t i = 0; i < piece.numbers.size(); ++i) {
      std::copy_n(&piece.words[i * format.words()], format.words(),
                  &words.at(piece.numbers[i] * format.words()));
    }
    first = piece.end;
  }
  words.resize(RoundCells(format, words).size());
  return words;
}

// Cells that thin out from the first tile to the last, so that each step makes a few more dense.
std::vector<uint64_t> ThinningCells(RandomInput& input, size_t count, uint64_t cells) {
  std::vector<uint64_t> numbers(count);
  for (uint64_t& number : numbers) number = input.Below(1 + input.Below(1 + input.Below(cells)));
  return numbers;
}

TEST_P(HybridTest, EveryStorageMatchesTheReferenceWhileTilesTurnDense) {
  std::mt19937_64 engine(17);
  for (const Storage storage : kStorages) {
    SCOPED_TRACE(StorageName(storage));
    const auto layout = MakeLayout({Bins(kSide - 2), Bins(kSide - 2)}, storage);
    const uint64_t cells = layout->cells_per_block();
    const auto store = HybridStore::Create(layout, *backend_).value();
    Reference reference(*layout);
    std::set<uint64_t> tile_counts;
    for (int step = 0; step < 12; ++step) {
      const size_t rows = step == 10 ? 70'000 : 1 + input_.Below(8000);
      const std::vector<uint64_t> numbers = ThinningCells(input_, rows, cells);
      const Entries entries = {numbers, input_.Weights(storage, rows),
                               input_.Samples(storage, rows)};
      const uint64_t before = store->bytes();
      ASSERT_OK(store->Scatter(entries));
      EXPECT_LE(store->bytes(), before + MaxGrowth(*layout, rows, cells));
      reference.Scatter(entries);

      const Events events = input_.MakeEvents(*layout, 1 + input_.Below(1000));
      ASSERT_OK(store->Fill(events));
      reference.Fill(events);

      // Long runs make their tiles dense at once, and short ones are listed.
      const binfleet::Run run = {input_.Below(cells - 6000),
                                 1 + input_.Below(step % 4 == 3 ? 6000 : 50)};
      const std::vector<Word> words = input_.Cells(storage, run.count);
      const Sums sums = {{&run, 1}, words};
      ASSERT_OK(step % 2 == 0 ? store->Add(sums) : store->Set(sums));
      step % 2 == 0 ? reference.Add(sums) : reference.Set(sums);
      if (step == 6) {
        const binfleet::Run zeroed = {3000, 90'000};
        ASSERT_OK(store->Zero({&zeroed, 1}));
        reference.Set({{&zeroed, 1}, std::vector<Word>(zeroed.count * layout->cell_words())});
      }
      tile_counts.insert(store->tile_count());
      if (step % 4 != 3) continue;
      ASSERT_OK(reference.Compare(0, ReadDense(*store))) << step;
    }
    EXPECT_GT(tile_counts.size(), 3);
    EXPECT_GT(store->listed_count(), 16'384);  // More than a page of the CPU.

    for (int round = 0; round < 3; ++round) {
      uint64_t count = 0;
      const Projection projection = RandomProjection(engine, {kSide, kSide}, 1, count);
      Reference expected = reference.Project(projection);
      const ScaledProjection term = {projection, {0, count}, {}};
      ASSERT_OK_AND_ASSIGN(const auto words,
                           ReadAll(ProjectInSteps(*store, *backend_, term, storage)));
      EXPECT_OK(expected.Compare(0, words)) << round;
      EXPECT_OK(expected.Compare(0, ProjectFilled(*store, term, storage))) << round;
    }
  }
}

TEST_P(HybridTest, ReproducibleBitsAreThoseOfADenseStoreInAnyBatches) {
  for (const Storage storage : kFixedStorages) {
    const auto layout = MakeLayout({UnitBins(kSide * kSide - 2)}, storage);
    constexpr size_t kRows = 120'000;
    const std::vector<uint64_t> numbers = ThinningCells(input_, kRows, layout->cells_per_block());
    const Column weights = input_.Uniform(ColumnType::kFloat64, kRows, -3, 3);
    const auto dense = HybridStore::Create(layout, *backend_).value();
    ASSERT_OK(dense->ReserveBlocks(kOnlyBlock));
    ASSERT_OK(dense->Scatter({numbers, weights}));
    const std::vector<Word> expected = ReadDense(*dense);
    const Projection total = {{{layout->cells_per_block(), 0}}, {0}};
    const auto sum_of = [&](HybridStore& store) {
      return ReadAll(ProjectInSteps(store, *backend_, {total, {0, 1}, {}}, storage)).value();
    };

    for (const size_t batch : {kRows, size_t{7001}, size_t{400}}) {
      const auto store = HybridStore::Create(layout, *backend_).value();
      for (size_t first = 0; first < kRows; first += batch) {
        const size_t count = std::min(batch, kRows - first);
        ASSERT_OK(
            store->Scatter({Column(numbers).Slice(first, count), weights.Slice(first, count)}));
      }
      EXPECT_TRUE(ReadDense(*store) == expected) << batch;
      EXPECT_TRUE(store->tile_count() > 0 && store->listed_count() > 0);
      EXPECT_EQ(sum_of(*store), sum_of(*dense));
      ASSERT_OK(store->ReserveBlocks(kOnlyBlock));
      EXPECT_EQ(store->listed_count(), 0);
      EXPECT_TRUE(ReadDense(*store) == expected) << batch;
    }
  }
}

TEST_P(HybridTest, ATileTurnsDenseAtTheCellThatMakesItPay) {
  for (const Storage storage : {Storage::kInt64, Storage::kWeight, Storage::kFixedWeight}) {
    const auto layout = MakeLayout({UnitBins(1 << 30)}, storage);
    const auto store = HybridStore::Create(layout, *backend_).value();
    std::vector<uint64_t> numbers(MinDenseCells(*layout) - 1);
    std::iota(numbers.begin(), numbers.end(), 5 * layout->tile_cells());
    for (int repeat = 0; repeat < 3; ++repeat) ASSERT_OK(store->Scatter({numbers}));
    ASSERT_OK(store->Settle());
    EXPECT_EQ(store->tile_count(), 0);
    EXPECT_EQ(store->bytes(), numbers.size() * ListedCellBytes(*layout));
    const CellsByNumber before = ReadFilledCells(*store, 100);

    const uint64_t last = 6 * layout->tile_cells() - 1;
    ASSERT_OK(store->Scatter({std::vector{last}}));
    CellsByNumber after = ReadFilledCells(*store);
    EXPECT_EQ(store->bytes(), layout->tile_bytes());
    EXPECT_EQ(after.erase(last), 1);
    EXPECT_EQ(after, before);
  }
}

// The coordinator charges by this rule, so no order of entries may need more.
TEST_P(HybridTest, AnyHistoryFitsTheBudgetThatItsDistinctCellsCallFor) {
  const auto layout = MakeLayout({UnitBins(1 << 20)}, Storage::kWeight);
  const std::vector<uint64_t> distinct = ThinningCells(input_, 150'000, 1 << 20);
  std::map<uint64_t, std::set<uint64_t>> by_tile;
  for (const uint64_t cell : distinct) by_tile[cell >> layout->tile_shift()].insert(cell);
  uint64_t budget = 0;
  for (const auto& [tile, cells] : by_tile) budget += MaxGrowth(*layout, cells.size(), 1);
  Reopen(budget);

  const auto store = HybridStore::Create(layout, *backend_).value();
  ASSERT_OK(store->Scatter({std::span(distinct).first(100'000)}));
  for (int step = 0; step < 40; ++step) {
    const size_t count = 1 + input_.Below(20'000);
    ASSERT_OK(store->Scatter({std::span(distinct).subspan(input_.Below(150'000 - count), count)}));
  }
  ASSERT_OK(store->Scatter({distinct}));
  ASSERT_OK(store->Settle());
  EXPECT_EQ(store->bytes(), budget);
  EXPECT_THAT(store->CheckRoom(budget), FailsWith(absl::StatusCode::kResourceExhausted, "budget"));
}

TEST_P(HybridTest, AStoreThatRanOutOfMemoryGivesNoPartialAnswer) {
  Reopen(1 << 20);
  const auto layout = MakeLayout({UnitBins(int64_t{1} << 40)}, Storage::kDouble);
  const auto store = HybridStore::Create(layout, *backend_).value();
  EXPECT_FALSE(store->Scatter({ThinningCells(input_, 200'000, uint64_t{1} << 40)}).ok());
  EXPECT_THAT(store->Read(0, 10).status(), FailsWith(absl::StatusCode::kResourceExhausted, "lost"));
}

TEST_P(HybridTest, OneHotCellAmongScatteredOnesTakesEveryEntry) {
  const auto layout = MakeLayout({UnitBins(int64_t{1} << 40)}, Storage::kInt64);
  const auto store = HybridStore::Create(layout, *backend_).value();
  std::vector<uint64_t> numbers = ThinningCells(input_, 400'000, uint64_t{1} << 40);
  for (size_t i = 0; i < numbers.size(); i += 1 + input_.Below(2)) numbers[i] = 123'456'789;
  CellsByNumber expected;
  for (const uint64_t number : numbers) ++expected.try_emplace(number, 1, 0).first->second[0];
  ASSERT_OK(store->Scatter({std::span(numbers).first(300'000)}));
  ASSERT_OK(store->Scatter({std::span(numbers).subspan(300'000)}));
  EXPECT_TRUE(ReadFilledCells(*store) == expected);
}

TEST_P(HybridTest, ScaledProjectionsOfListsEqualThoseOfTiles) {
  const auto layout = MakeLayout({Bins(kSide - 2), Bins(kSide - 2)}, Storage::kWeight);
  const std::vector<uint64_t> numbers = ThinningCells(input_, 60'000, layout->cells_per_block());
  const Entries entries = {numbers, input_.Weights(Storage::kWeight, numbers.size())};
  const auto dense = HybridStore::Create(layout, *backend_).value();
  const auto hybrid = HybridStore::Create(layout, *backend_).value();
  ASSERT_OK(dense->ReserveBlocks(kOnlyBlock));
  ASSERT_OK(dense->Scatter(entries));
  ASSERT_OK(hybrid->Scatter(entries));
  const Projection projection = {
      {{kSide, 0, {{0, 0, kAllBins, 2}, {100, 0, kAllBins, -0.5}}}, {kSide, 1}}, {0}};
  for (const Reduction reduction : {Reduction::kSum, Reduction::kSumOfSquares}) {
    const Storage storage = reduction == Reduction::kSum ? Storage::kWeight : Storage::kDouble;
    const ScaledProjection term = {projection, {0, kSide}, {3, 9}, reduction};
    const auto expected = ReadAll(ProjectInSteps(*dense, *backend_, term, storage)).value();
    EXPECT_EQ(ReadAll(ProjectInSteps(*hybrid, *backend_, term, storage)).value(), expected);
    EXPECT_EQ(ProjectFilled(*hybrid, term, storage), expected);
  }
}

TEST_P(BackendTest, BinsRowsUpToTheLastCellThatAnIndexHolds) {
  // 2^64 - 2^56 cells, half of them beyond what a signed number holds.
  std::vector<Axis> axes(8, Bins(254));
  axes[0] = Bins(253);
  const auto layout = MakeLayout(axes, Storage::kInt64);
  const auto store = HybridStore::Create(layout, *backend_).value();
  Events events = input_.MakeEvents(*layout, 5000);
  events.weight = {};
  ASSERT_OK(store->Fill(events));
  CellsByNumber expected;
  for (size_t row = 0; row < events.rows; ++row) {
    ++expected.try_emplace(ExpectedOffset(*layout, events, row), 1, 0).first->second[0];
  }
  EXPECT_GT(expected.rbegin()->first, uint64_t{INT64_MAX});
  EXPECT_TRUE(ReadFilledCells(*store) == expected);
}

TEST(SortOrderTest, IsStableForNumbersOfAnySpread) {
  std::mt19937_64 engine(5);
  for (const int bits : {0, 3, 17, 40, 63}) {
    std::vector<uint64_t> numbers(20'000);
    for (uint64_t& number : numbers) number = engine() >> (63 - bits) >> (engine() % (bits + 1));
    std::vector<uint64_t> expected(numbers.size());
    std::iota(expected.begin(), expected.end(), 0);
    std::ranges::stable_sort(expected, {}, [&numbers](uint64_t i) { return numbers[i]; });
    EXPECT_TRUE(std::ranges::equal(SortOrder(numbers), expected, {}, &PlacedNumber::place)) << bits;
  }
}

}  // namespace
}  // namespace binfleet
