// Tiles, the budget and threads.
#include <thread>
#include <vector>

#include "tests/kernels/backend_test.h"

namespace binfleet {
namespace {

using absl::StatusCode;
using testing::Each;
using Tiles = std::vector<uint64_t>;

TEST_P(BackendTest, GathersZerosForTilesThatWereNeverReserved) {
  CheckedStore cells(*backend_, {UnitBins(1'000'000'000'000)}, Storage::kInt64);
  const size_t tile = cells.layout().tile_cells();
  EXPECT_THAT(ReadAll(cells.store().Gather(Tiles{0, 9})).value(), Each(0));
  EXPECT_TRUE(ReadAll(cells.store().Gather({})).value().empty());

  ASSERT_OK(cells.Scatter({.cells = Tiles{5 * tile + 1}, .weight = 7}));
  ASSERT_OK_AND_ASSIGN(const auto scratch, cells.store().Gather(Tiles{4, 5, 200'000'000}));
  std::vector<Word> words(3 * tile - 2);
  ASSERT_OK(scratch->Read(2, words));
  EXPECT_EQ(std::exchange(words[tile - 1], 0), 7);
  EXPECT_THAT(words, Each(0));
}

TEST_P(BackendTest, OverwritesCells) {
  for (const Storage storage : kStorages) {
    CheckedStore cells(*backend_, {UnitBins(50'000)}, storage);
    ASSERT_OK(cells.Fill(input_.MakeEvents(cells.layout(), 20'000)));
    const std::vector<binfleet::Run> runs = {{30'000, 9000}, {5, 0}, {7, 1}};
    ASSERT_OK(cells.Set({runs, input_.Cells(storage, 9001)}));
    ASSERT_OK(cells.Fill(input_.MakeEvents(cells.layout(), 1000)));
    EXPECT_OK(cells.CheckTiles()) << StorageName(storage);
  }
}

TEST_P(BackendTest, KeepsCellsWhenAFlatStoreGrows) {
  CheckedStore cells(*backend_, {Axis::IntCategory("", {}, /*growth=*/true), UnitBins(1000)},
                     Storage::kWeight);
  ASSERT_OK(cells.ReserveBlocks(2));
  for (const uint64_t block : {0, 1, 2, 700, 1, 3}) {
    const Tiles bases = {block * cells.layout().cells_per_block()};
    Events events = input_.MakeEvents(cells.layout(), 70'000);
    events.bases = bases;
    ASSERT_OK(cells.Fill(events));
  }
  EXPECT_OK(cells.CheckTiles());
}

TEST_P(BackendTest, ReservesManyTilesOverManyCalls) {
  CheckedStore cells(*backend_, {Axis::IntCategory("", {}, /*growth=*/true), UnitBins(25)},
                     Storage::kDouble);
  Tiles filled;
  for (uint64_t call = 0; call < 300; ++call) {
    Tiles tiles;
    for (uint64_t i = 0; i < 100; ++i) tiles.push_back(i * 1000 + call * 3);
    ASSERT_OK(cells.store().Reserve(tiles));
    for (int i = 0; i < 10; ++i) {
      filled.push_back(tiles[input_.Below(tiles.size())] * cells.layout().tile_cells() + call);
    }
  }
  ASSERT_OK(cells.Scatter({.cells = filled}));
  EXPECT_OK(cells.CheckTiles());
}

TEST_P(BackendTest, HoldsFiveThousandTinyStoresInASmallBudget) {
  Reopen(16 << 20);
  const auto layout = MakeLayout({UnitBins(25)}, Storage::kInt64);
  std::vector<std::unique_ptr<CellStore>> stores(5000);
  for (size_t i = 0; i < stores.size(); ++i) {
    ASSERT_OK_AND_ASSIGN(stores[i], backend_->NewStore(layout));
    ASSERT_OK(stores[i]->Reserve(Tiles{0}));
    if (i % 50 == 0) {
      ASSERT_OK(stores[i]->Scatter({.cells = Tiles{3}, .weight = i}));
    }
  }
  for (size_t i = 0; i < stores.size(); i += 25) {
    EXPECT_EQ(ReadAll(stores[i]->Gather(Tiles{0})).value()[3], i % 50 == 0 ? i : 0);
  }
}

TEST_P(BackendTest, ReportsCellsOutsideReservedTiles) {
  const auto layout = MakeLayout({UnitBins(100'000)}, Storage::kDouble);
  const std::vector<double> x = {50'000.5};
  const Tiles zero = {0};
  const Tiles stray = {50'001};
  const std::vector<binfleet::Run> runs = {{50'001, 1}};
  const std::vector<Word> one = {AsWord(1)};
  for (const Tiles& reserved : {Tiles{}, Tiles{0, 1}, Tiles{3, 20}}) {
    for (int form = 0; form < 3; ++form) {
      ASSERT_OK_AND_ASSIGN(const auto store, backend_->NewStore(layout));
      ASSERT_OK(store->Reserve(reserved));
      absl::Status status;
      if (form == 0) status = store->Fill({.rows = 1, .coordinates = {x}, .bases = zero});
      if (form == 1) status = store->Scatter({.cells = stray});
      if (form == 2) status = store->Add({runs, one});
      if (status.ok()) status = store->Gather(reserved).status();
      EXPECT_EQ(status.code(), StatusCode::kInternal) << reserved.size() << " tiles, form " << form;
      // A backend may go on reporting the error, but must not show the stray entry anywhere.
      const auto words = ReadAll(store->Gather(FirstTiles(*layout, layout->cells_per_block())));
      if (words.ok()) {
        EXPECT_EQ(std::ranges::count(*words, 0), words->size());
      }
    }
  }
}

TEST_P(BackendTest, SharesTheBudgetAndReservesAllOrNothing) {
  constexpr uint64_t kMiB = 1 << 20;
  Reopen(64 * kMiB);
  EXPECT_EQ(backend_->memory_budget(), 64 * kMiB);
  const auto layout = MakeLayout({UnitBins(1'000'000'000)}, Storage::kInt64);
  const auto tiles = [&](uint64_t mib) { return FirstTiles(*layout, mib * kMiB / sizeof(Word)); };
  ASSERT_OK_AND_ASSIGN(auto first, backend_->NewStore(layout));
  ASSERT_OK_AND_ASSIGN(auto second, backend_->NewStore(layout));

  EXPECT_EQ(first->Reserve(tiles(65)).code(), StatusCode::kResourceExhausted);
  ASSERT_OK(first->Reserve(tiles(40)));
  ASSERT_OK(first->Reserve(tiles(40))) << "tiles that it has cost nothing";
  ASSERT_OK(first->Scatter({.cells = Tiles{9}}));
  EXPECT_EQ(second->Reserve(tiles(40)).code(), StatusCode::kResourceExhausted);
  ASSERT_OK(second->Reserve(tiles(20))) << "a refusal must take nothing";
  EXPECT_EQ(ReadAll(first->Gather(Tiles{0})).value()[9], 1);

  first.reset();
  ASSERT_OK(second->Reserve(tiles(60)));
  EXPECT_EQ(std::ranges::count(ReadAll(second->Gather(tiles(60))).value(), 1), 0);
}

TEST_P(BackendTest, ServesStoresOnSeveralThreadsAtOnce) {
  std::vector<std::jthread> threads;
  threads.reserve(kStorages.size());
  for (const Storage storage : kStorages) {
    threads.emplace_back([this, storage] {
      const int number = static_cast<int>(storage);
      RandomInput input(number);
      CheckedStore cells(*backend_, {UnitBins(number % 2 == 0 ? 50 : 200'000)}, storage);
      for (int round = 0; round < 3; ++round) {
        ASSERT_OK(cells.Fill(input.MakeEvents(cells.layout(), 70'000)));
        EXPECT_OK(cells.CheckTiles()) << StorageName(storage);
      }
    });
  }
}

TEST_P(BackendTest, HasDoneWithHostArraysWhenAFillReturns) {
  CheckedStore cells(*backend_, {UnitBins(10)}, Storage::kDouble);
  const Tiles bases = {0};
  std::vector<double> x(100'000);
  for (int round = 0; round < 5; ++round) {
    std::ranges::fill(x, round);
    ASSERT_OK(cells.Fill({.rows = x.size(), .coordinates = {x}, .bases = bases, .weight = x}));
    std::ranges::fill(x, 9);
  }
  EXPECT_OK(backend_->Synchronize());
  EXPECT_OK(cells.CheckTiles());
}

TEST_P(BackendTest, FetchesAHostArrayAndNamesItself) {
  const std::vector<int16_t> values = {3, -4, 5};
  std::vector<int16_t> copy(values.size());
  ASSERT_OK(backend_->Fetch(values, copy.data()));
  EXPECT_EQ(copy, values);
  EXPECT_NE(backend_->model(), "");
}

TEST(CpuBackendTest, RefusesColumnsOnAGpu) {
  ASSERT_OK_AND_ASSIGN(const auto backend, OpenBackend({}));
  CheckedStore cells(*backend, {UnitBins(10)}, Storage::kDouble);
  const Column on_gpu(ColumnType::kFloat64, nullptr, 1, /*on_device=*/true);
  Tiles zero = {0};
  const Events events = {.rows = 1, .coordinates = {on_gpu}, .bases = zero};
  EXPECT_THAT(cells.store().Fill(events), IsInvalid("on a GPU"));
  EXPECT_THAT(cells.store().Scatter({.cells = zero, .weight = on_gpu}), IsInvalid("on a GPU"));
  EXPECT_THAT(backend->Bin(cells.layout(), events, zero), IsInvalid("on a GPU"));
  EXPECT_THAT(backend->Fetch(on_gpu, zero.data()), IsInvalid("on a GPU"));
}

}  // namespace
}  // namespace binfleet
