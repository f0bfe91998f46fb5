#include "server/coordinator/log/log_table.h"

#include <xxhash.h>

#include <optional>
#include <utility>

#include "core/status.h"
#include "server/coordinator/log/file_names.h"
#include "server/storage/frame.h"

namespace binfleet {
namespace {

constexpr uint64_t kLogVersion = 1;

// `entries` is a frame with a Group. It comes first, so that reading it skips `changes`.
constexpr char kSchema[] = R"(
  CREATE TABLE IF NOT EXISTS fleet(format INTEGER, epoch INTEGER, head INTEGER, chain INTEGER);
  INSERT INTO fleet SELECT 1, 0, 0, 0 WHERE NOT EXISTS (SELECT * FROM fleet);
  CREATE TABLE IF NOT EXISTS log(position INTEGER PRIMARY KEY, entries BLOB, changes BLOB);
)";

std::string FrameOf(const stored_pb::Group& group) {
  std::string frame;
  AppendFrame(group, frame);
  return frame;
}

absl::Status InsertRow(Database& database, const LogTable::Row& row, std::string_view entries) {
  return database.Run(
      "INSERT INTO log VALUES (?, ?, ?)",
      {row.position(), Database::BlobView{entries}, Database::BlobView{row.changes}});
}

// After a sync has failed, Linux still shows the bytes, but takes them for written. A power cut
// while SQLite copies such rows into the database would leave a part of them there, and no more.
absl::Status RewriteWriteAheadLog(Directory& directory) {
  const auto file = directory.Open(absl::StrCat(kLogName, "-wal"), Directory::Mode::kExisting);
  if (absl::IsNotFound(file.status())) return absl::OkStatus();
  BF_RETURN_IF_ERROR(file.status());
  std::string bytes(size_t{64} << 10, '\0');
  for (uint64_t offset = 0;; offset += bytes.size()) {
    BF_ASSIGN_OR_RETURN(const size_t count, (*file)->Read(offset, bytes));
    if (count == 0) return (*file)->Sync();
    BF_RETURN_IF_ERROR((*file)->Write(offset, {bytes.data(), count}));
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<LogTable>> LogTable::Open(Directory& directory) {
  BF_RETURN_IF_ERROR(RewriteWriteAheadLog(directory));
  BF_ASSIGN_OR_RETURN(auto database,
                      Database::Open(directory, kLogName, Database::Journal::kWriteAhead));
  std::unique_ptr<LogTable> table(new LogTable(std::move(database)));
  const absl::MutexLock lock(&table->mutex_);
  BF_RETURN_IF_ERROR(table->TakeOver());
  return table;
}

absl::Status LogTable::TakeOver() {
  Database& database = *database_;
  // This writes the database's pages again, in case a sync of those has failed.
  BF_RETURN_IF_ERROR(database.Script("PRAGMA wal_checkpoint(TRUNCATE)"));
  BF_RETURN_IF_ERROR(database.Transact([&] { return database.Script(kSchema); }));
  uint64_t version = 0;
  BF_RETURN_IF_ERROR(database.Query("SELECT * FROM fleet", {}, [&](const Database::Row& row) {
    mutex_.AssertHeld();
    version = row.Number(0);
    epoch_ = row.Number(1) + 1;
    head_ = row.Number(2);
    chain_ = row.Number(3);
    return absl::OkStatus();
  }));
  if (version > kLogVersion) {
    return absl::FailedPreconditionError(
        absl::StrCat(path_, " has version ", version, ", which needs a newer release of binfleet"));
  }
  return database.Transact([&, epoch = epoch_, head = head_]() -> absl::Status {
    BF_RETURN_IF_ERROR(database.Run("DELETE FROM log WHERE position > ?", {head}));
    return database.Run("UPDATE fleet SET epoch = ?", {epoch});
  });
}

uint64_t LogTable::head() const {
  const absl::MutexLock lock(&mutex_);
  return head_;
}

absl::Status LogTable::MoveHead(uint64_t head, uint64_t chain) {
  BF_RETURN_IF_ERROR(database_->Run(
      "UPDATE fleet SET head = ?, chain = ? WHERE epoch = ? AND head = ? AND chain = ?",
      {head, chain, epoch_, head_, chain_}));
  if (database_->changed_rows() == 1) return absl::OkStatus();
  return absl::AbortedError("another coordinator has taken over " + path_);
}

absl::Status LogTable::Append(const Row& row) {
  const std::string entries = FrameOf(row.group);
  const absl::MutexLock lock(&mutex_);
  const uint64_t chain = XXH3_64bits_withSeed(entries.data(), entries.size(), chain_);
  BF_RETURN_IF_ERROR(database_->Transact([&]() -> absl::Status {
    mutex_.AssertHeld();
    BF_RETURN_IF_ERROR(MoveHead(row.position(), chain));
    return InsertRow(*database_, row, entries);
  }));
  head_ = row.position();
  chain_ = chain;
  return absl::OkStatus();
}

absl::Status LogTable::Insert(const Row& row) {
  const absl::MutexLock lock(&mutex_);
  Database& database = *database_;
  return database.Transact([&] { return InsertRow(database, row, FrameOf(row.group)); });
}

absl::Status LogTable::SetHead(uint64_t head) {
  const absl::MutexLock lock(&mutex_);
  BF_RETURN_IF_ERROR(database_->Transact([&] {
    mutex_.AssertHeld();
    return MoveHead(head, chain_);
  }));
  head_ = head;
  return absl::OkStatus();
}

absl::StatusOr<std::vector<uint64_t>> LogTable::ListRows() {
  const absl::MutexLock lock(&mutex_);
  std::vector<uint64_t> rows;
  BF_RETURN_IF_ERROR(
      database_->Query("SELECT position FROM log ORDER BY 1", {}, [&](const Database::Row& row) {
        rows.push_back(row.Number(0));
        return absl::OkStatus();
      }));
  return rows;
}

absl::StatusOr<std::string> LogTable::ReadColumn(const char* sql, uint64_t row) {
  const absl::MutexLock lock(&mutex_);
  std::optional<std::string> bytes;
  BF_RETURN_IF_ERROR(database_->Query(sql, {row}, [&](const Database::Row& found) {
    bytes = found.Bytes(0);
    return absl::OkStatus();
  }));
  if (bytes) return *std::move(bytes);
  return absl::DataLossError(absl::StrCat(path_, " lacks the row of position ", row));
}

absl::StatusOr<stored_pb::Group> LogTable::ReadGroup(uint64_t row) {
  BF_ASSIGN_OR_RETURN(const std::string bytes,
                      ReadColumn("SELECT entries FROM log WHERE position = ?", row));
  std::string_view rest = bytes;
  const std::optional<std::string_view> frame = TakeFrame(rest);
  stored_pb::Group group;
  if (frame && group.ParseFromArray(frame->data(), static_cast<int>(frame->size())) &&
      !group.entries().empty() && group.entries().rbegin()->position() == row) {
    return group;
  }
  return absl::DataLossError(absl::StrCat(path_, " is damaged in the row of position ", row));
}

absl::StatusOr<std::string> LogTable::ReadChanges(uint64_t row) {
  return ReadColumn("SELECT changes FROM log WHERE position = ?", row);
}

absl::Status LogTable::Delete(std::span<const uint64_t> rows) {
  const absl::MutexLock lock(&mutex_);
  Database& database = *database_;
  return database.Transact([&]() -> absl::Status {
    for (const uint64_t row : rows) {
      BF_RETURN_IF_ERROR(database.Run("DELETE FROM log WHERE position = ?", {row}));
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<uint64_t> ReadSyncedMark(Directory& directory) {
  stored_pb::Synced mark;
  const absl::Status status = ReadFile(directory, kMarkName, kMarkName, mark);
  if (absl::IsNotFound(status) || absl::IsDataLoss(status)) return 0;
  BF_RETURN_IF_ERROR(status);
  return mark.position();
}

void WriteSyncedMark(File& file, uint64_t position) {
  stored_pb::Synced mark;
  mark.set_position(position);
  std::string bytes = FormatFrame(kMarkName);
  AppendFrame(mark, bytes);
  file.Write(0, bytes).IgnoreError();
}

}  // namespace binfleet
