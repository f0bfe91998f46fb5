#include <array>
#include <cerrno>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "server/coordinator/log/segment_writer.h"
#include "tests/server/fakes.h"
#include "tests/status_matchers.h"

namespace binfleet {
namespace {

using testing::ElementsAre;

constexpr BookNumber kLoggedBook = 50;

class SqlLogTest : public testing::Test {
 protected:
  void SetUp() override { Open(); }

  void Open() {
    log_.reset();
    log_ = host_.OpenLog(durable_);
  }

  absl::Status TryToOpen(Directory& directory, ObjectStore& store) const {
    return SqlLog::Open(directory, store, {FakeHost::kLogLimit, &host_.clock}).status();
  }

  // Appends one change for each of the shards.
  uint64_t AppendChange(const std::vector<ShardId>& shards = {1}, bool in_segment = false) {
    stored_pb::Entry entry;
    entry.mutable_commit()->set_book(kLoggedBook);
    EntryData data;
    std::optional<SegmentWriter> segment;
    if (in_segment) {
      data.objects = segment.emplace(log_->objects()).name();
      entry.mutable_commit()->set_segment(*data.objects);
    }
    for (const ShardId shard : shards) {
      stored_pb::Commit::Delivery& delivery = *entry.mutable_commit()->add_deliveries();
      delivery.set_shard(shard);
      *delivery.mutable_previous() = last_[shard].ToProto();
      delivery.set_changes(1);
      if (segment) {
        EXPECT_OK(segment->Add(MakeChange(100), *delivery.mutable_extents()));
      } else {
        AppendInline(*MakeChange(100), data, *delivery.mutable_extents());
      }
    }
    if (segment) {
      EXPECT_OK(segment->Flush());
    }
    const uint64_t position = log_->Append(entry, std::move(data)).value();
    for (const ShardId shard : shards) last_[shard] = {position};
    return position;
  }

  // Of all that the shard has been given. Returns the name of its object.
  std::string AppendCheckpoint(ShardId shard, bool delta = false) {
    const ObjectPin name = log_->objects().NewName();
    EXPECT_OK(host_.store->Put(PartName(*name, 0), {}));
    stored_pb::Entry entry;
    stored_pb::Checkpoint& checkpoint = *entry.mutable_checkpoint();
    checkpoint.set_book(kLoggedBook);
    checkpoint.set_shard(shard);
    *checkpoint.mutable_place() = last_[shard].ToProto();
    checkpoint.mutable_objects()->set_name(*name);
    checkpoint.mutable_objects()->set_delta(delta);
    EXPECT_OK(log_->Append(entry, {.objects = name}));
    return PartName(*name, 0);
  }

  void Maintain() {
    host_.clock.Advance(absl::Hours(1));
    log_->Maintain();
  }

  void SyncAndMaintain() {
    EXPECT_OK(log_->Sync());
    Maintain();
  }

  absl::StatusOr<std::vector<uint64_t>> Replay(ShardId shard, uint64_t after = 0,
                                               uint64_t until = UINT64_MAX,
                                               uint64_t max_bytes = UINT64_MAX) {
    BF_ASSIGN_OR_RETURN(const std::vector<LoggedChange> changes,
                        log_->ReadChanges({kLoggedBook, shard}, {after}, until, max_bytes));
    std::vector<uint64_t> positions;
    for (const LoggedChange& change : changes) {
      EXPECT_EQ(*change.bytes, *MakeChange(100));
      positions.push_back(change.position.position);
    }
    return positions;
  }

  bool durable_ = true;
  FakeHost host_;
  std::unique_ptr<CommitLog> log_;
  std::map<ShardId, LogPosition> last_;
};

// Whether the log is durable.
class LogTest : public SqlLogTest, public testing::WithParamInterface<bool> {
 protected:
  LogTest() { durable_ = GetParam(); }
};

INSTANTIATE_TEST_SUITE_P(, LogTest, testing::Bool());

TEST_P(LogTest, NumbersEntriesInOrderAndSyncsAllThatCameBefore) {
  const uint64_t first = AppendChange();
  EXPECT_EQ(AppendChange(), first + 1);
  uint64_t synced = 0;
  log_->WhenSynced([&](const absl::StatusOr<uint64_t>& upto) { synced = upto.value(); });
  EXPECT_EQ(synced == 0, log_->durable());
  log_->ServeWaiters();
  EXPECT_EQ(synced, first + 1);
  EXPECT_EQ(log_->synced(), first + 1);
  AppendChange();
  EXPECT_EQ(log_->Sync().value(), first + 2);
}

TEST_P(LogTest, IsTheSameFleetAfterARestartOnlyIfDurable) {
  const uint64_t fleet = log_->recovered().starts.front().incarnation;
  Open();
  EXPECT_EQ(log_->recovered().starts.front().incarnation == fleet, log_->durable());
  EXPECT_NE(log_->recovered().starts.back().incarnation, fleet);
}

TEST_P(LogTest, ReplaysAShardOrSaysThatItIsLost) {
  const uint64_t first = AppendChange();
  const uint64_t second = AppendChange({1, 2}, /*in_segment=*/true);
  ASSERT_OK(log_->Sync());
  const uint64_t other = AppendChange({2});
  const uint64_t third = AppendChange();
  ASSERT_OK(log_->Sync());
  if (!log_->durable()) {
    EXPECT_THAT(Replay(1), FailsWith(absl::StatusCode::kDataLoss, "--in-memory"));
    return;
  }
  for (int run = 0; run < 2; ++run) {
    EXPECT_THAT(Replay(1, first).value(), ElementsAre(second, third));
    EXPECT_THAT(Replay(2).value(), ElementsAre(second, other));
    EXPECT_THAT(Replay(1, 0, other).value(), ElementsAre(first, second));
    EXPECT_THAT(Replay(1, 0, third, /*max_bytes=*/1).value(), ElementsAre(first));
    SyncAndMaintain();
    Open();
  }
}

TEST_F(SqlLogTest, EntriesThatWaitTogetherShareOneSync) {
  const size_t before = host_.disks.syncs();
  for (int i = 0; i < 100; ++i) AppendChange();
  ASSERT_OK(log_->Sync());
  EXPECT_EQ(host_.disks.syncs(), before + 1);
}

TEST_F(SqlLogTest, NoThreadReturnsFromASyncBeforeItsEntryIsDurable) {
  std::array<std::future<void>, 4> threads;
  for (std::future<void>& thread : threads) {
    thread = std::async(std::launch::async, [this] {
      for (int i = 0; i < 20; ++i) {
        stored_pb::Entry entry;
        const uint64_t position = log_->Append(entry, {}).value();
        EXPECT_GE(log_->Sync().value(), position);
      }
    });
  }
  for (const std::future<void>& thread : threads) thread.wait();
  MemoryDisks cut(host_.disks.Now().AfterPowerCut(Fate::kDropped, 0));
  EXPECT_EQ(LogTable::Open(cut.directory(0)).value()->head(), 1 + 4 * 20);
}

TEST_F(SqlLogTest, ASegmentStaysUntilEachOfItsShardsHasADurableCheckpoint) {
  AppendChange({1, 2}, /*in_segment=*/true);
  const std::string segment = host_.ListObjects().at(0);
  const std::string first = AppendCheckpoint(1);
  SyncAndMaintain();
  Open();
  ASSERT_EQ(log_->ListUnsaved().size(), 1);
  EXPECT_EQ(log_->ListUnsaved()[0].shard.id, 2);
  const std::string second = AppendCheckpoint(2);
  Maintain();
  EXPECT_THAT(host_.ListObjects(), testing::UnorderedElementsAre(segment, first, second));
  EXPECT_GT(log_->bytes(), 0);

  SyncAndMaintain();
  EXPECT_THAT(host_.ListObjects(), testing::UnorderedElementsAre(first, second));
  EXPECT_TRUE(log_->ListUnsaved().empty());
  EXPECT_EQ(log_->bytes(), 0);
  log_.reset();
  EXPECT_TRUE(LogTable::Open(host_.disks.directory(0)).value()->ListRows().value().empty());
}

TEST_F(SqlLogTest, ADeltaKeepsItsParentsUntilAWholeCheckpointOrTheEndOfTheBook) {
  std::vector<std::string> objects;
  for (const bool delta : {false, true, true}) {
    AppendChange();
    objects.push_back(AppendCheckpoint(1, delta));
  }
  SyncAndMaintain();
  Open();
  Maintain();
  EXPECT_EQ(log_->recovered().shards.at(0).checkpoints.size(), 3);
  EXPECT_EQ(host_.ListObjects(), objects);
  AppendChange();
  const std::string whole = AppendCheckpoint(1);
  SyncAndMaintain();
  EXPECT_THAT(host_.ListObjects(), ElementsAre(whole));

  AppendChange({1}, /*in_segment=*/true);
  stored_pb::Entry entry;
  entry.set_removed(kLoggedBook);
  ASSERT_OK(log_->Append(entry, {}));
  AppendCheckpoint(1);  // Its worker was still writing it.
  SyncAndMaintain();
  EXPECT_TRUE(host_.ListObjects().empty());
  EXPECT_EQ(log_->bytes(), 0);
}

TEST_F(SqlLogTest, AnObjectGoesByItsPinAndNeverByItsAgeAndOtherFilesStay) {
  ObjectPin name = log_->objects().NewName();
  const std::string users = PartName(*name, 0) + ".copy";
  for (const std::string& object : {PartName(*name, 0), users}) {
    ASSERT_OK(host_.store->Put(object, {}));
  }
  Maintain();
  EXPECT_EQ(host_.ListObjects().size(), 2);
  name.reset();
  Maintain();
  EXPECT_THAT(host_.ListObjects(), ElementsAre(users));
}

TEST_F(SqlLogTest, AMissingRowIsNoticed) {
  std::vector<uint64_t> rows;
  for (int i = 0; i < 3; ++i) {
    rows.push_back(AppendChange());
    SyncAndMaintain();
  }
  log_.reset();
  ASSERT_OK(LogTable::Open(host_.disks.directory(0)).value()->Delete({&rows[1], 1}));
  Open();
  EXPECT_THAT(Replay(1),
              FailsWith(absl::StatusCode::kDataLoss, absl::StrCat("position ", rows[1])));
}

TEST_F(SqlLogTest, RowsStayUntilTheirFoldIsDurable) {
  for (uint64_t after = 0; host_.disks.failures() == after; ++after) {
    AppendChange();
    AppendCheckpoint(1);
    ASSERT_OK(log_->Sync());
    host_.disks.Fail(0, EIO, after, 1);
    Maintain();
    host_.disks.Mend();
    Maintain();
    MemoryDisks cut(host_.disks.Now().AfterPowerCut(Fate::kDropped, 0));
    ASSERT_OK(TryToOpen(cut.directory(0), *NewFolderStore(cut.NewDirectory(1)))) << after;
    Open();
  }
}

// A file system may report a full disk only at the sync, and drop all that it had not written.
TEST_F(SqlLogTest, ARowThatIsWrittenAgainOnAFullDiskIsDurableOrRefused) {
  for (uint64_t after = 0; host_.disks.failures() == after; ++after) {
    AppendChange();
    host_.disks.Fail(0, ENOSPC, after, 1);
    const absl::StatusOr<uint64_t> synced = log_->Sync();
    host_.disks.Mend();
    MemoryDisks cut(host_.disks.Now().AfterPowerCut(Fate::kDropped, 0));
    EXPECT_GE(LogTable::Open(cut.directory(0)).value()->head(), synced.value_or(0)) << after;
    Open();
  }
}

TEST_F(SqlLogTest, RefusesAnotherStoreAndOneOfALaterRun) {
  AppendChange();
  ASSERT_OK(log_->Sync());
  MemoryDisks copy({host_.disks.Now().disks[0], DiskState()});
  EXPECT_THAT(TryToOpen(copy.directory(0), *NewFolderStore(copy.NewDirectory(1))),
              FailsWith(absl::StatusCode::kFailedPrecondition, "--store"));
  Open();
  AppendChange({1}, /*in_segment=*/true);
  EXPECT_THAT(TryToOpen(copy.directory(0), *host_.store),
              FailsWith(absl::StatusCode::kDataLoss, "old copy"));
  EXPECT_EQ(host_.ListObjects().size(), 1);
}

TEST_F(SqlLogTest, AFullDiskRefusesOnlyCommitsAndOnlyUntilItHasRoom) {
  host_.disks.SetFreeBytes(0, 0);
  AppendChange();
  SyncAndMaintain();
  stored_pb::Entry entry;
  entry.mutable_commit()->set_book(kLoggedBook);
  EXPECT_THAT(log_->Append(entry, {}), FailsWith(absl::StatusCode::kResourceExhausted, "disk0"));
  AppendCheckpoint(1);
  SyncAndMaintain();
  Open();
  EXPECT_THAT(log_->Append(entry, {}), FailsWith(absl::StatusCode::kResourceExhausted, "disk0"));
  host_.disks.SetFreeBytes(0, 1 << 30);
  Maintain();
  EXPECT_OK(log_->Append(entry, {}));
}

TEST_F(SqlLogTest, TakesNothingMoreAfterAFailureAndKeepsWhatMayBeDurable) {
  AppendChange({1}, /*in_segment=*/true);
  host_.disks.Fail(0, EIO, /*after=*/0, /*count=*/1);
  const auto failed = FailsWith(absl::StatusCode::kUnavailable, "Input/output error");
  EXPECT_THAT(log_->Sync(), failed);
  stored_pb::Entry entry;
  EXPECT_THAT(log_->Append(entry, {}), failed);
  EXPECT_THAT(log_->Sync(), failed);
  ASSERT_OK(log_->objects().Collect());
  EXPECT_EQ(host_.ListObjects().size(), 1);
}

}  // namespace

}  // namespace binfleet
