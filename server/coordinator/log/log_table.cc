#include "server/coordinator/log/log_table.h"

#include <xxhash.h>

#include <optional>
#include <utility>

#include "core/status.h"
#include "server/coordinator/log/file_names.h"
#include "server/coordinator/log/schema.h"
#include "server/storage/frame.h"
#include "server/storage/sqlite_database.h"

namespace binfleet {
namespace {

// One statement, so that no lock is held across a round trip.
constexpr char kPostgresAppend[] = R"(
  WITH moved AS (
    UPDATE fleet SET head = ?1, chain = ?2 WHERE epoch = ?3 AND head = ?4 AND chain = ?5
    RETURNING head)
  INSERT INTO log SELECT head, ?6, ?7 FROM moved RETURNING position)";

// A lead that froze within a transaction would keep its locks for as long as its host is up.
constexpr char kPostgresEndOldWriters[] = R"(
  SELECT pg_terminate_backend(pid) FROM (
    SELECT DISTINCT pid FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE datname = current_database() AND usename = current_user
      AND application_name = current_setting('application_name') AND mode = 'RowExclusiveLock'
      AND relation IN ('fleet'::regclass, 'log'::regclass, 'cursor'::regclass)
      AND (SELECT epoch FROM lease) = ?1) AS old_writers)";

std::string FrameOf(const stored_pb::Group& group) {
  std::string frame;
  AppendFrame(group, frame);
  return frame;
}

absl::Status InsertRow(Database& database, const LogTable::Row& row, std::string_view entries) {
  return database.Run(
      "INSERT INTO log VALUES (?1, ?2, ?3)",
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
  BF_ASSIGN_OR_RETURN(auto database, OpenSqlite(directory, kLogName, SqliteJournal::kWriteAhead));
  // This writes the database's pages again, in case a sync of those has failed.
  BF_RETURN_IF_ERROR(database->Script("PRAGMA wal_checkpoint(TRUNCATE)"));
  BF_RETURN_IF_ERROR(MigrateLogTables(*database));
  BF_ASSIGN_OR_RETURN(const auto epoch, database->QueryNumber("SELECT epoch FROM fleet"));
  // An import that was interrupted may have left some.
  BF_RETURN_IF_ERROR(
      database->Run("DELETE FROM log WHERE position > (SELECT head FROM fleet)", {}));
  const auto connection = std::make_shared<Connection>(std::move(database));
  std::unique_ptr<LogTable> table(new LogTable(connection, connection, directory.PathOf(kLogName)));
  BF_RETURN_IF_ERROR(table->Fence(epoch.value_or(0) + 1));
  return table;
}

absl::StatusOr<std::unique_ptr<LogTable>> LogTable::TakeOver(const DatabaseConnector& connect,
                                                             uint64_t epoch,
                                                             const CancelCheck& check) {
  BF_ASSIGN_OR_RETURN(auto writer, connect(check));
  BF_ASSIGN_OR_RETURN(auto reader, connect(check));
  // A newer release may have led since this process started.
  BF_RETURN_IF_ERROR(CheckLogVersion(*writer));
  if (writer->engine() == Database::Engine::kPostgres) {
    BF_RETURN_IF_ERROR(writer->Run(kPostgresEndOldWriters, {epoch}));
  }
  std::string name = writer->name();
  std::unique_ptr<LogTable> table(new LogTable(std::make_shared<Connection>(std::move(writer)),
                                               std::make_shared<Connection>(std::move(reader)),
                                               std::move(name)));
  BF_RETURN_IF_ERROR(table->Fence(epoch));
  // During a failover of the database, the two may have reached different servers.
  BF_RETURN_IF_ERROR(table->Read("SELECT epoch FROM fleet", {}, [&](const Database::Row& row) {
    return row.Number(0) == epoch ? absl::OkStatus() : table->CheckMoved(std::optional<uint64_t>());
  }));
  return table;
}

absl::Status LogTable::Fence(uint64_t epoch) {
  const absl::MutexLock lock(&writer_->mutex);
  Database& database = *writer_->database;
  std::optional<uint64_t> head;
  uint64_t chain = 0;
  BF_RETURN_IF_ERROR(database.Transact([&] {
    return database.Query("UPDATE fleet SET epoch = ?1 WHERE epoch < ?1 RETURNING head, chain",
                          {epoch}, [&](const Database::Row& row) {
                            head = row.Number(0);
                            chain = row.Number(1);
                            return absl::OkStatus();
                          });
  }));
  BF_RETURN_IF_ERROR(CheckMoved(head));
  epoch_ = epoch;
  head_ = *head;
  chain_ = chain;
  return absl::OkStatus();
}

uint64_t LogTable::head() const {
  const absl::MutexLock lock(&writer_->mutex);
  return head_;
}

absl::Status LogTable::CheckMoved(const absl::StatusOr<std::optional<uint64_t>>& moved) const {
  if (!moved.ok() || moved->has_value()) return moved.status();
  return absl::AbortedError("another coordinator has taken over " + name_);
}

absl::Status LogTable::MoveHead(uint64_t head, uint64_t chain) {
  return CheckMoved(writer_->database->QueryNumber(
      R"(UPDATE fleet SET head = ?1, chain = ?2 WHERE epoch = ?3 AND head = ?4 AND chain = ?5
         RETURNING head)",
      {head, chain, epoch_, head_, chain_}));
}

absl::Status LogTable::Append(const Row& row) {
  const std::string entries = FrameOf(row.group);
  const absl::MutexLock lock(&writer_->mutex);
  Database& database = *writer_->database;
  const uint64_t chain = XXH3_64bits_withSeed(entries.data(), entries.size(), chain_);
  if (database.engine() == Database::Engine::kPostgres) {
    BF_RETURN_IF_ERROR(CheckMoved(database.QueryNumber(
        kPostgresAppend, {row.position(), chain, epoch_, head_, chain_, Database::BlobView{entries},
                          Database::BlobView{row.changes}})));
  } else {
    BF_RETURN_IF_ERROR(database.Transact([&]() -> absl::Status {
      writer_->mutex.AssertHeld();
      BF_RETURN_IF_ERROR(MoveHead(row.position(), chain));
      return InsertRow(database, row, entries);
    }));
  }
  head_ = row.position();
  chain_ = chain;
  return absl::OkStatus();
}

absl::Status LogTable::Confirm() {
  const absl::MutexLock lock(&writer_->mutex);
  return MoveHead(head_, chain_);
}

absl::Status LogTable::Insert(const Row& row) {
  const absl::MutexLock lock(&writer_->mutex);
  Database& database = *writer_->database;
  return database.Transact([&] { return InsertRow(database, row, FrameOf(row.group)); });
}

absl::Status LogTable::SetHead(uint64_t head) {
  const absl::MutexLock lock(&writer_->mutex);
  BF_RETURN_IF_ERROR(writer_->database->Transact([&] {
    writer_->mutex.AssertHeld();
    return MoveHead(head, chain_);
  }));
  head_ = head;
  return absl::OkStatus();
}

absl::Status LogTable::Read(const char* sql, Database::Values values, Database::Visit visit) {
  const absl::MutexLock lock(&reader_->mutex);
  absl::Status status = reader_->database->Query(sql, values, visit);
  const absl::MutexLock failure_lock(&failure_mutex_);
  if (absl::IsUnavailable(status)) read_failure_.Update(status);
  return status;
}

absl::Status LogTable::read_failure() const {
  const absl::MutexLock lock(&failure_mutex_);
  return read_failure_;
}

absl::StatusOr<std::vector<uint64_t>> LogTable::ListRows() {
  std::vector<uint64_t> rows;
  BF_RETURN_IF_ERROR(Read("SELECT position FROM log ORDER BY 1", {}, [&](const Database::Row& row) {
    rows.push_back(row.Number(0));
    return absl::OkStatus();
  }));
  return rows;
}

absl::Status LogTable::ForEachGroup(uint64_t after,
                                    absl::FunctionRef<absl::Status(stored_pb::Group&)> visit) {
  for (bool found = true; std::exchange(found, false);) {
    BF_RETURN_IF_ERROR(
        Read("SELECT position, entries FROM log WHERE position > ?1 ORDER BY 1 LIMIT 256", {after},
             [&](const Database::Row& row) -> absl::Status {
               found = true;
               after = row.Number(0);
               BF_ASSIGN_OR_RETURN(stored_pb::Group group, ParseGroup(row.Bytes(1), after));
               return visit(group);
             }));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> LogTable::ReadColumn(const char* sql, uint64_t row) {
  std::optional<std::string> bytes;
  BF_RETURN_IF_ERROR(Read(sql, {row}, [&](const Database::Row& found) {
    bytes = found.Bytes(0);
    return absl::OkStatus();
  }));
  if (bytes) return *std::move(bytes);
  return absl::DataLossError(absl::StrCat(name_, " lacks the row of position ", row));
}

absl::StatusOr<stored_pb::Group> LogTable::ParseGroup(std::string_view bytes, uint64_t row) const {
  const std::optional<std::string_view> frame = TakeFrame(bytes);
  stored_pb::Group group;
  if (frame && group.ParseFromArray(frame->data(), static_cast<int>(frame->size())) &&
      !group.entries().empty() && group.entries().rbegin()->position() == row) {
    return group;
  }
  return absl::DataLossError(absl::StrCat(name_, " is damaged in the row of position ", row));
}

absl::StatusOr<stored_pb::Group> LogTable::ReadGroup(uint64_t row) {
  BF_ASSIGN_OR_RETURN(const std::string bytes,
                      ReadColumn("SELECT entries FROM log WHERE position = ?1", row));
  return ParseGroup(bytes, row);
}

absl::StatusOr<std::string> LogTable::ReadChanges(uint64_t row) {
  return ReadColumn("SELECT changes FROM log WHERE position = ?1", row);
}

absl::Status LogTable::Delete(std::span<const uint64_t> rows) {
  const absl::MutexLock lock(&reader_->mutex);
  Database& database = *reader_->database;
  return database.Transact([&]() -> absl::Status {
    for (const uint64_t row : rows) {
      BF_RETURN_IF_ERROR(database.Run("DELETE FROM log WHERE position = ?1", {row}));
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
