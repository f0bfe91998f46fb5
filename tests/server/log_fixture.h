#ifndef BINFLEET_TESTS_SERVER_LOG_FIXTURE_H_
#define BINFLEET_TESTS_SERVER_LOG_FIXTURE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/coordinator/log/segment_writer.h"
#include "tests/server/fakes.h"
#include "tests/server/postgres.h"
#include "tests/status_matchers.h"

namespace binfleet {

enum class LogKind : uint8_t { kMemory, kSqlite, kPostgres };

inline void PrintTo(LogKind kind, std::ostream* out) {
  *out << (kind == LogKind::kMemory ? "Memory" : kind == LogKind::kSqlite ? "Sqlite" : "Postgres");
}

// A log of any kind. The test runs its loops.
class LogFixture : public testing::Test {
 protected:
  static constexpr BookNumber kLoggedBook = 50;

  explicit LogFixture(LogKind kind) : kind_(kind) {}

  void SetUp() override {
    if (kind_ == LogKind::kPostgres) postgres_.emplace();
    Open();
  }

  // A restart.
  void Open() {
    log_.reset();
    log_ = kind_ == LogKind::kMemory ? host_.OpenLog(/*durable=*/false)
                                     : TryToOpen(*host_.store).value();
  }

  absl::StatusOr<std::unique_ptr<SqlLog>> TryToOpen(ObjectStore& store) {
    if (!postgres_) return SqlLog::Open(host_.disks.directory(0), store, options_);
    return SqlLog::TakeOver(postgres_->connector(), TakeLease(), check_, store, options_);
  }

  // It closes the log.
  std::unique_ptr<LogTable> OpenTable() {
    log_.reset();
    if (!postgres_) return LogTable::Open(host_.disks.directory(0)).value();
    return LogTable::TakeOver(postgres_->connector(), TakeLease(), check_).value();
  }

  static uint64_t TakeLease() {
    return TestDatabase::Number("UPDATE lease SET epoch = epoch + 1 RETURNING epoch");
  }

  // Of the database alone. Restoring it closes the log.
  void BackUp() {
    if (postgres_) return TestDatabase::BackUp();
    backup_ = host_.disks.Now().disks[0].Visible();
  }

  void Restore() {
    log_.reset();
    if (postgres_) return TestDatabase::Restore();
    Directory& directory = host_.disks.directory(0);
    const std::vector<std::string> names = directory.List().value();
    for (const std::string& name : names) EXPECT_OK(directory.Remove(name));
    for (const auto& [name, bytes] : backup_) {
      EXPECT_OK(directory.Open(name, Directory::Mode::kCreate).value()->Write(0, bytes));
    }
  }

  // Appends one change for each of the shards.
  uint64_t AppendChange(const std::vector<ShardId>& shards = {1}, bool in_segment = false) {
    stored_pb::Entry entry;
    entry.mutable_commit()->set_book(kLoggedBook);
    entry.mutable_commit()->set_tasks(1);
    EntryData data;
    std::optional<SegmentWriter> segment;
    if (in_segment) {
      data.objects = log_->objects().NewName();
      segment.emplace(*host_.store, *data.objects);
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
    checkpoint.mutable_objects()->set_parts(1);
    checkpoint.mutable_objects()->set_delta(delta);
    EXPECT_OK(log_->Append(entry, {.objects = name}));
    return PartName(*name, 0);
  }

  void Maintain() {
    host_.clock.Advance(absl::Hours(1));
    log_->Maintain();
    log_->CollectGarbage();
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

  const LogKind kind_;
  FakeHost host_;
  std::optional<TestDatabase> postgres_;
  SqlLog::Options options_ = {FakeHost::kLogLimit, &host_.clock};
  CancelCheck check_ = absl::OkStatus;
  Files backup_;
  std::unique_ptr<CommitLog> log_;
  std::map<ShardId, LogPosition> last_;
};

}  // namespace binfleet

#endif  // BINFLEET_TESTS_SERVER_LOG_FIXTURE_H_
