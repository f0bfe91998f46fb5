#include <algorithm>
#include <array>
#include <cerrno>
#include <map>
#include <memory>
#include <numeric>
#include <string>
#include <vector>

#include "kernels/cpu/cpu_backend.h"
#include "proto/column_codec.h"
#include "proto/spec_codec.h"
#include "server/storage/frame.h"
#include "server/worker/book_shard.h"
#include "tests/server/fakes.h"
#include "tests/status_matchers.h"

namespace binfleet {
namespace {

// A shard, and beside it what its cells should be.
class CheckpointTest : public testing::Test {
 protected:
  static constexpr uint64_t kTileWords = 512;

  void Open(uint32_t histogram, uint64_t tiles) {
    worker_pb::Change change;
    const Spec spec = {{Axis::IntCategory("run", {}, /*growth=*/true)}, Storage::kInt64};
    *change.mutable_open() = ToProto(spec);
    Apply(histogram, change);
    *change.mutable_reserve() = FirstTiles(tiles);
    Apply(histogram, change);
    expected_[histogram].resize(tiles * kTileWords);
  }

  void AddToTiles(uint32_t histogram, uint64_t first, uint64_t count) {
    worker_pb::Change change;
    for (uint64_t tile = first; tile < first + count; ++tile) {
      const std::array<uint64_t, 2> run = {tile * kTileWords + position_, 1};
      const Word word = tile + 1;
      AppendBytes(std::span<const uint64_t>(run), *change.mutable_sums()->mutable_runs());
      AppendBytes(std::span(&word, 1), *change.mutable_sums()->mutable_words());
      expected_[histogram][run[0]] += word;
    }
    Apply(histogram, change);
  }

  void Apply(uint32_t histogram, worker_pb::Change change) {
    change.set_histogram(histogram);
    change.set_position(++position_);
    EXPECT_OK(shard_->Apply(change));
  }

  // Its parent is the last of `logged_`.
  absl::StatusOr<worker_pb::Checkpoint> Save() {
    worker_pb::SaveRequest request;
    request.set_name(absl::StrCat("saved", ++saves_));
    if (!logged_.checkpoints().empty()) request.set_parent(logged_.checkpoints().rbegin()->name());
    const auto began = [] {};
    return shard_->Save(request, *host_.store, began, absl::OkStatus);
  }

  worker_pb::Checkpoint SaveAndLog() {
    const worker_pb::Checkpoint written = Save().value();
    if (!written.delta()) logged_.clear_checkpoints();
    return *logged_.add_checkpoints() = written;
  }

  absl::Status Reload() {
    shard_ = std::make_unique<BookShard>(ShardKey{1, 1}, *backend_);
    return shard_->Load(logged_, *host_.store, absl::OkStatus);
  }

  void ExpectToReload() {
    ASSERT_OK(Reload());
    EXPECT_EQ(shard_->applied().position, position_);
    for (const auto& [histogram, expected] : expected_) {
      const absl::StatusOr<StoredCells> cells = shard_->Read(histogram, 0, SIZE_MAX / 2);
      ASSERT_EQ(cells.ok(), !expected.empty());
      EXPECT_TRUE(!cells.ok() || cells->tile_words == expected) << histogram;
    }
  }

  static worker_pb::Tiles FirstTiles(uint64_t count) {
    worker_pb::Tiles tiles;
    for (uint64_t tile = 0; tile < count; ++tile) tiles.add_tiles(tile);
    return tiles;
  }

  FakeHost host_;
  const std::unique_ptr<Backend> backend_ =
      cpu::OpenBackend({.memory_bytes = 64 << 20, .threads = 1});
  std::unique_ptr<BookShard> shard_ = std::make_unique<BookShard>(ShardKey{1, 1}, *backend_);
  std::map<uint32_t, std::vector<Word>> expected_;  // Empty for a histogram that has been closed.
  worker_pb::LoadRequest logged_;
  uint64_t position_ = 0;
  int saves_ = 0;
};

TEST_F(CheckpointTest, DeltasHoldOnlyWhatHasChangedClosedOrBeenCleared) {
  Open(0, 20);
  Open(1, 2);
  AddToTiles(0, 0, 20);
  AddToTiles(1, 0, 2);
  const uint64_t whole_bytes = SaveAndLog().bytes();
  AddToTiles(0, 3, 2);
  EXPECT_LT(SaveAndLog().bytes(), whole_bytes / 5);
  ExpectToReload();

  worker_pb::Change change;
  change.mutable_clear()->add_tiles(4);
  Apply(0, change);
  std::fill_n(&expected_[0][4 * kTileWords], kTileWords, 0);
  change.mutable_close();
  Apply(1, change);
  expected_[1].clear();
  Open(2, 2);
  AddToTiles(2, 1, 1);
  SaveAndLog();
  EXPECT_EQ(logged_.checkpoints_size(), 3);
  ExpectToReload();

  AddToTiles(0, 0, 15);
  EXPECT_FALSE(SaveAndLog().delta());
  ExpectToReload();
}

TEST_F(CheckpointTest, ListedCellsComeFromTheNewestCheckpointAlsoOnceTheirTileIsDense) {
  Open(0, 200);  // So large that the others make deltas.
  worker_pb::Change change;
  *change.mutable_open() =
      ToProto(Spec{{Axis::Integer("x", 0, int64_t{1} << 40)}, Storage::kInt64});
  Apply(1, change);
  const auto count = [&](uint64_t first, uint64_t cells) {
    change.Clear();
    auto* numbers = static_cast<uint64_t*>(
        GrowArray(ColumnType::kUint64, cells, *change.mutable_entries()->mutable_cells()));
    std::iota(numbers, numbers + cells, first);
    Apply(1, change);
  };
  count(4096, 100);
  count(uint64_t{1} << 39, 2);
  EXPECT_LT(SaveAndLog().bytes(), 4000);
  count(4096, 4096);
  count(uint64_t{1} << 39, 1);
  const worker_pb::Checkpoint delta = SaveAndLog();
  EXPECT_TRUE(delta.delta());
  ASSERT_EQ(delta.uses_size(), 1);
  EXPECT_EQ(delta.uses(0).bytes(), 4096 * 8 + 2 * 22);

  ExpectToReload();
  ASSERT_OK_AND_ASSIGN(const StoredCells cells, shard_->Read(1, 0, 1 << 20));
  std::vector<Word> expected(4096, 1);
  std::fill_n(expected.begin(), 100, 2);
  EXPECT_TRUE(cells.tile_words == expected);
  EXPECT_EQ(cells.listed.words, (std::vector<Word>{2, 1}));
}

TEST_F(CheckpointTest, NoChangeIsLostWithACheckpointThatFailedOrWasNeverLogged) {
  Open(0, 20);
  SaveAndLog();
  AddToTiles(0, 0, 1);
  host_.disks.Fail(1, EIO, /*after=*/1, /*count=*/1);
  EXPECT_FALSE(Save().ok());
  AddToTiles(0, 1, 1);
  EXPECT_TRUE(SaveAndLog().delta());
  ExpectToReload();

  AddToTiles(0, 2, 1);
  ASSERT_OK(Save());
  AddToTiles(0, 3, 1);
  EXPECT_FALSE(SaveAndLog().delta());
  ExpectToReload();
}

TEST_F(CheckpointTest, ARepeatedLoadOrChangeDoesNothing) {
  Open(0, 1);
  SaveAndLog();
  ExpectToReload();
  AddToTiles(0, 0, 1);
  ASSERT_OK(shard_->Load(logged_, *host_.store, absl::OkStatus));
  worker_pb::Change close;
  close.mutable_close();
  close.set_position(position_);
  ASSERT_OK(shard_->Apply(close));
  SaveAndLog();
  ExpectToReload();
}

TEST_F(CheckpointTest, ALargeOneHasSeveralObjectsAndNoneCanStandInForAnother) {
  constexpr uint64_t kTiles = CheckpointWriter::kPieceBytes / (kTileWords * sizeof(Word)) + 1;
  Open(0, kTiles);
  AddToTiles(0, 0, kTiles);
  const worker_pb::Checkpoint written = SaveAndLog();
  ASSERT_EQ(written.parts(), 2);
  ExpectToReload();
  std::string second;
  ASSERT_OK(host_.store->Get(PartName(written.name(), 1), second));
  ASSERT_OK(host_.store->Delete(PartName(written.name(), 0)));
  ASSERT_OK(host_.store->Put(PartName(written.name(), 0), std::array<std::string_view, 1>{second}));
  EXPECT_THAT(Reload(), FailsWith(absl::StatusCode::kDataLoss, "disk1/saved1.0 is damaged"));
}

TEST_F(CheckpointTest, OneOfALaterVersionIsRefused) {
  stored_pb::CheckpointPart part;
  part.set_version(2);
  std::string bytes = FrameHeader("");
  AppendFrame(part, bytes);
  ASSERT_OK(host_.store->Put("later.0", std::array<std::string_view, 1>{bytes}));
  logged_.add_checkpoints()->set_name("later");
  logged_.mutable_checkpoints(0)->set_parts(1);
  EXPECT_THAT(Reload(), FailsWith(absl::StatusCode::kFailedPrecondition, "disk1/later.0 needs"));
}

}  // namespace
}  // namespace binfleet
