#include "tests/kernels/backend_test.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/ascii.h"
#include "kernels/cpu/simd.h"
// After simd.h, which says what targets there are.
#include "hwy/targets.h"
#include "kernels/projecting.h"
#include "tests/kernels/gpu_limits.h"

namespace binfleet {
namespace {

std::vector<BackendChoice> Choices() {
  std::vector<BackendChoice> choices = {{.name = "cpu_threads", .threads = 4},
                                        {.name = "cuda", .device = {.cuda = true}}};
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    choices.push_back({.name = "cpu_" + absl::AsciiStrToLower(hwy::TargetName(target)),
                       .highway_target = target});
  }
  return choices;
}

INSTANTIATE_TEST_SUITE_P(All, BackendTest, testing::ValuesIn(Choices()),
                         [](const auto& choice) { return choice.param.name; });

}  // namespace

void BackendTest::SetUp() {
  if (GetParam().device.cuda && CountGpus() == 0) GTEST_SKIP() << "there is no GPU";
  hwy::SetSupportedTargetsForTest(GetParam().highway_target);
  Reopen(uint64_t{2} << 30);
}

void BackendTest::Reopen(uint64_t memory_bytes) {
  backend_.reset();
  ASSERT_OK_AND_ASSIGN(backend_, OpenBackend(GetParam().device, {.memory_bytes = memory_bytes,
                                                                 .threads = GetParam().threads,
                                                                 .gpu_limits = ChosenGpuLimits()}));
}

std::shared_ptr<const Layout> MakeLayout(std::vector<Axis> axes, Storage storage) {
  return Layout::Create({.axes = std::move(axes), .storage = storage}).value();
}

std::vector<uint64_t> FirstTiles(const Layout& layout, uint64_t cells) {
  std::vector<uint64_t> tiles((cells + layout.tile_cells() - 1) / layout.tile_cells());
  std::iota(tiles.begin(), tiles.end(), uint64_t{0});
  return tiles;
}

absl::StatusOr<std::vector<Word>> ReadAll(const absl::StatusOr<std::unique_ptr<Scratch>>& scratch) {
  BF_RETURN_IF_ERROR(scratch.status());
  std::vector<Word> words((*scratch)->words());
  BF_RETURN_IF_ERROR((*scratch)->Read(0, words));
  words.resize(RoundCells((*scratch)->format(), words).size());
  return words;
}

CheckedStore::CheckedStore(Backend& backend, std::vector<Axis> axes, Storage storage)
    : layout_(MakeLayout(std::move(axes), storage)),
      store_(backend.NewStore(layout_).value()),
      reference_(*layout_) {}

absl::Status CheckedStore::ReserveBlocks(uint64_t blocks) {
  flat_tiles_ = FirstTiles(*layout_, blocks * layout_->cells_per_block());
  return store_->Reserve(flat_tiles_);
}

absl::Status CheckedStore::Fill(const Events& events) {
  reference_.Fill(events);
  BF_RETURN_IF_ERROR(store_->Reserve(reference_.Tiles()));
  return store_->Fill(events);
}

absl::Status CheckedStore::Scatter(const Entries& entries) {
  reference_.Scatter(entries);
  BF_RETURN_IF_ERROR(store_->Reserve(reference_.Tiles()));
  return store_->Scatter(entries);
}

absl::Status CheckedStore::Add(const Sums& sums) {
  reference_.Add(sums);
  BF_RETURN_IF_ERROR(store_->Reserve(reference_.Tiles()));
  return store_->Add(sums);
}

absl::Status CheckedStore::Set(const Sums& sums) {
  reference_.Set(sums);
  BF_RETURN_IF_ERROR(store_->Reserve(reference_.Tiles()));
  return store_->Set(sums);
}

absl::Status CheckedStore::CheckTiles() {
  constexpr size_t kTilesAtOnce = 256;
  std::vector<uint64_t> tiles;
  std::ranges::set_union(flat_tiles_, reference_.Tiles(), std::back_inserter(tiles));
  const size_t tile_words = layout_->tile_words();
  std::vector<Word> words(kTilesAtOnce * tile_words);
  for (size_t first = 0; first < tiles.size(); first += kTilesAtOnce) {
    const auto part = std::span(tiles).subspan(first, std::min(kTilesAtOnce, tiles.size() - first));
    BF_ASSIGN_OR_RETURN(const std::unique_ptr<Scratch> scratch, store_->Gather(part));
    BF_RETURN_IF_ERROR(scratch->Read(0, {words.data(), part.size() * tile_words}));
    for (size_t i = 0; i < part.size(); ++i) {
      BF_RETURN_IF_ERROR(reference_.Compare(part[i] * layout_->tile_cells(),
                                            {&words[i * tile_words], tile_words}));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckedStore::CheckProjection(const Projection& projection,
                                           std::span<const Run> windows) {
  Reference expected = reference_.Project(projection);
  const std::vector<uint64_t> tiles = reference_.Tiles();
  for (const Run& window : windows) {
    const std::vector<uint64_t> listed =
        ++projections_ % 2 == 0 ? tiles
                                : SelectTiles(projection, window, {tiles, layout_->tile_shift()});
    BF_ASSIGN_OR_RETURN(const std::vector<Word> words,
                        ReadAll(store_->Project(projection, window, {listed})));
    if (words.size() != window.count * layout_->cell_words()) {
      return absl::UnknownError(absl::StrCat(words.size(), " words for ", window.count, " cells"));
    }
    BF_RETURN_IF_ERROR(Annotate(expected.Compare(window.first, words), "window at ", window.first));
  }
  return absl::OkStatus();
}

}  // namespace binfleet
