#include <array>
#include <cerrno>
#include <future>
#include <optional>
#include <string>
#include <vector>

#include "tests/server/log_fixture.h"

namespace binfleet {
namespace {

using testing::ElementsAre;

class LogTest : public LogFixture, public testing::WithParamInterface<LogKind> {
 protected:
  LogTest() : LogFixture(GetParam()) {}
};
INSTANTIATE_TEST_SUITE_P(, LogTest,
                         testing::Values(LogKind::kMemory, LogKind::kSqlite, LogKind::kPostgres),
                         testing::PrintToStringParamName());

using SqlLogTest = LogTest;
INSTANTIATE_TEST_SUITE_P(, SqlLogTest, testing::Values(LogKind::kSqlite, LogKind::kPostgres),
                         testing::PrintToStringParamName());

// For faults of the data directory's disk.
class SqliteLogTest : public LogFixture {
 protected:
  SqliteLogTest() : LogFixture(LogKind::kSqlite) {}
};

TEST_P(LogTest, NumbersEntriesInOrderAndSyncsAllThatCameBefore) {
  const uint64_t first = AppendChange();
  EXPECT_EQ(AppendChange(), first + 1);
  uint64_t synced = 0;
  log_->WhenSynced([&](const absl::StatusOr<uint64_t>& upto) { synced = upto.value(); });
  EXPECT_EQ(synced == 0, log_->durable());
  for (const auto& answer : log_->SyncForWaiters()) answer();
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

TEST_P(SqlLogTest, NoThreadReturnsFromASyncBeforeItsEntryIsDurable) {
  const uint64_t before = log_->synced();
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
  const auto table = postgres_ ? OpenTable() : LogTable::Open(cut.directory(0)).value();
  EXPECT_EQ(table->head(), before + 80);
}

TEST_P(SqlLogTest, ASegmentStaysUntilEachOfItsShardsHasADurableCheckpoint) {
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
  EXPECT_TRUE(OpenTable()->ListRows().value().empty());
}

TEST_P(SqlLogTest, ADeltaKeepsItsParentsUntilAWholeCheckpointOrTheEndOfTheBook) {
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

TEST_P(SqlLogTest, AnObjectGoesByItsPinAndNeverByItsAgeAndOtherFilesStay) {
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

TEST_P(SqlLogTest, AMissingRowIsNoticed) {
  std::vector<uint64_t> rows;
  for (int i = 0; i < 3; ++i) {
    rows.push_back(AppendChange());
    SyncAndMaintain();
  }
  ASSERT_OK(OpenTable()->Delete({&rows[1], 1}));
  Open();
  EXPECT_THAT(Replay(1),
              FailsWith(absl::StatusCode::kDataLoss, absl::StrCat("position ", rows[1])));
}

TEST_P(SqlLogTest, RefusesAnotherStoreAndOneOfALaterRun) {
  AppendChange();
  ASSERT_OK(log_->Sync());
  BackUp();
  Open();
  AppendChange({1}, /*in_segment=*/true);
  Restore();
  MemoryDisks other({DiskState()});
  EXPECT_THAT(TryToOpen(*NewFolderStore(other.NewDirectory(0))),
              FailsWith(absl::StatusCode::kFailedPrecondition, "--store"));
  EXPECT_THAT(TryToOpen(*host_.store), FailsWith(absl::StatusCode::kDataLoss, "old copy"));
  EXPECT_EQ(host_.ListObjects().size(), 1);
}

TEST_P(SqlLogTest, GoesOnFromABackupOnlyIfTheVeryLossIsAccepted) {
  const uint64_t kept = AppendChange({1}, /*in_segment=*/true);
  ASSERT_OK(log_->Sync());
  const std::vector<std::string> objects = host_.ListObjects();
  BackUp();
  const uint64_t lost = AppendChange();
  ASSERT_OK(log_->Sync());
  AppendChange({1}, /*in_segment=*/true);
  Restore();
  for (const std::optional<uint64_t> wrong : {std::optional<uint64_t>(), {lost - 1}, {lost + 1}}) {
    options_.accept_loss_until = wrong;
    EXPECT_THAT(TryToOpen(*host_.store),
                FailsWith(absl::StatusCode::kDataLoss, absl::StrCat("--accept-loss-until ", lost)));
    EXPECT_EQ(host_.ListObjects().size(), 2);
  }
  options_.accept_loss_until = lost;
  Open();
  options_.accept_loss_until.reset();
  Open();
  Maintain();
  EXPECT_THAT(Replay(1).value(), ElementsAre(kept));
  EXPECT_EQ(host_.ListObjects(), objects);
}

TEST_P(SqlLogTest, StopsIfADaemonHasSeenAPositionThatItLacks) {
  const uint64_t run = log_->recovered().starts.back().incarnation;
  const uint64_t kept = AppendChange();
  ASSERT_OK(log_->Sync());
  BackUp();
  const uint64_t lost = AppendChange();
  ASSERT_OK(log_->Sync());
  EXPECT_OK(log_->CheckHistory(run, lost, "worker 3"));
  Restore();
  Open();
  EXPECT_OK(log_->CheckHistory(run, kept, "worker 3"));
  const auto stopped = FailsWith(absl::StatusCode::kDataLoss, "worker 3 has come further");
  EXPECT_THAT(log_->CheckHistory(run, lost, "worker 3"), stopped);
  EXPECT_THAT(log_->Sync(), stopped);
  if (!log_->shared()) return;
  // The other coordinators must not just take over.
  EXPECT_THAT(TryToOpen(*host_.store),
              FailsWith(absl::StatusCode::kDataLoss, absl::StrCat("--accept-loss-until ", lost)));
  options_.accept_loss_until = lost;
  EXPECT_OK(TryToOpen(*host_.store));
}

TEST_P(SqlLogTest, GarbageStaysForItsTimeAlsoAfterARestart) {
  options_.keep_garbage = absl::Minutes(150);  // Maintain takes an hour.
  Open();
  AppendChange({1}, /*in_segment=*/true);
  const std::string checkpoint = AppendCheckpoint(1);
  SyncAndMaintain();
  Maintain();
  Open();
  for (int hour = 0; hour < 3; ++hour) Maintain();
  EXPECT_EQ(host_.ListObjects().size(), 2);
  Maintain();
  EXPECT_THAT(host_.ListObjects(), ElementsAre(checkpoint));
}

TEST_P(SqlLogTest, ABackupFindsItsObjectsWhileGarbageIsKept) {
  options_.keep_garbage = absl::Minutes(150);
  Open();
  const uint64_t position = AppendChange({1}, /*in_segment=*/true);
  ASSERT_OK(log_->Sync());
  BackUp();
  AppendCheckpoint(1);
  SyncAndMaintain();
  Restore();
  Open();
  for (int hour = 0; hour < 4; ++hour) Maintain();
  EXPECT_THAT(Replay(1).value(), ElementsAre(position));
  EXPECT_EQ(host_.ListObjects().size(), 1);
}

// It runs every statement of the fold. The book is changed last, which moves its row in PostgreSQL.
TEST_P(SqlLogTest, GivesBackWhatItsEntriesAddUpTo) {
  const auto append = [this](const std::string& text) {
    auto entry = FromText<stored_pb::Entry>(text);
    return log_->Append(entry, {}).value();
  };
  const uint64_t book = append("booked { description { ref { name: 'a' } } restoring: true }");
  const uint64_t damaged = append("booked { description { ref { name: 'b' } } }");
  append(absl::StrCat("removed: ", append("booked {}")));
  append(absl::StrCat("damage { cause: 'why' books: ", damaged, " } capacity { last_worker: 9 }"));
  for (
      const char* commit : {
          "tasks: 5 keys { name: 'old' } nonce: 'expired' time: 1",
          "replaces_ledger: true restored: true tasks: 1 keys { name: 'k' }",
          R"(tasks: 1 ledger { entries { key { name: 'x\000y' } } } unkeyed { position: 1 tasks: 1 }
              histograms { totals { magnitude: 1 } dropped: [3, 4] blocks { number: 4 }
                           shares { shard: 1 tiles { tiles: 7 } } }
              histograms { index: 1 totals {} shares { shard: 2 tiles { tiles: 8 } } })",
          R"(edit { removed: 'h' } histograms { index: 1 removed: true })",
          R"(tasks: 1 ledger { entries { key { name: 'z' } } } unkeyed { position: 1 tasks: 1 }
              nonce: 'fresh' time: 2000000000 confirmed: 0 fingerprint: 0xffffffffffffffff
              histograms { totals { magnitude: 0xfffffffffffffffe } refilled: 4 blocks { number: 3 } })",
      }) {
    append(absl::StrCat("commit { book: ", book, " ", commit, " }"));
  }
  SyncAndMaintain();
  Open();

  const FleetRecord& fleet = log_->recovered();
  EXPECT_EQ(fleet.capacity.last_worker(), 9);
  ASSERT_EQ(fleet.books.size(), 2);
  EXPECT_EQ(fleet.books[0].description.ref().name(), "a");
  EXPECT_FALSE(fleet.books[0].restoring);
  EXPECT_EQ(fleet.books[1].damage, "why");
  stored_pb::Commit all;
  ASSERT_OK(log_->ReadCommits(book, [&all](const stored_pb::Commit& commit) {
    EXPECT_NE(commit.nonce(), "expired");
    all.MergeFrom(commit);
    return absl::OkStatus();
  }));
  EXPECT_EQ(all.DebugString(), FromText<stored_pb::Commit>(R"(
      edit { removed: 'h' } tasks: 3 keys { name: 'k' }
      ledger { entries { key { name: 'x\000y' } } entries { key { name: 'z' } } }
      confirmed: 0 fingerprint: 0xffffffffffffffff unkeyed { position: 1 tasks: 2 }
      nonce: 'fresh' time: 2000000000
      histograms { totals { magnitude: 0xfffffffffffffffe } }
      histograms { blocks { number: 4 labels {} } } histograms { blocks { number: 3 labels {} } }
      histograms { dropped: 3 }
      histograms { index: 1 removed: true shares { shard: 2 tiles { tiles: 8 } } }
      histograms { shares { shard: 1 tiles { tiles: 7 } } })")
                                   .DebugString());
}

TEST_F(SqliteLogTest, EntriesThatWaitTogetherShareOneSync) {
  const size_t before = host_.disks.syncs();
  for (int i = 0; i < 100; ++i) AppendChange();
  ASSERT_OK(log_->Sync());
  EXPECT_EQ(host_.disks.syncs(), before + 1);
}

TEST_F(SqliteLogTest, RowsStayUntilTheirFoldIsDurable) {
  for (uint64_t after = 0; host_.disks.failures() == after; ++after) {
    AppendChange();
    AppendCheckpoint(1);
    ASSERT_OK(log_->Sync());
    host_.disks.Fail(0, EIO, after, 1);
    Maintain();
    host_.disks.Mend();
    Maintain();
    MemoryDisks cut(host_.disks.Now().AfterPowerCut(Fate::kDropped, 0));
    ASSERT_OK(SqlLog::Open(cut.directory(0), *NewFolderStore(cut.NewDirectory(1)), options_))
        << after;
    Open();
  }
}

// A file system may report a full disk only at the sync, and drop all that it had not written.
TEST_F(SqliteLogTest, ARowThatIsWrittenAgainOnAFullDiskIsDurableOrRefused) {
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

TEST_F(SqliteLogTest, AFullDiskRefusesOnlyCommitsAndOnlyUntilItHasRoom) {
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

TEST_F(SqliteLogTest, TakesNothingMoreAfterAFailureAndKeepsWhatMayBeDurable) {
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
