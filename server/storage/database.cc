#include "server/storage/database.h"

#include "absl/cleanup/cleanup.h"
#include "core/status.h"

namespace binfleet {
namespace {

int Bind(sqlite3_stmt* statement, int index, const Database::Value& value) {
  if (const auto* number = std::get_if<uint64_t>(&value)) {
    return sqlite3_bind_int64(statement, index, static_cast<sqlite3_int64>(*number));
  }
  if (const auto* text = std::get_if<std::string_view>(&value)) {
    return sqlite3_bind_text64(statement, index, text->data(), text->size(), nullptr, SQLITE_UTF8);
  }
  if (const auto* blob = std::get_if<Database::Blob>(&value)) {
    return sqlite3_bind_blob64(statement, index, blob->bytes.data(), blob->bytes.size(), nullptr);
  }
  if (const auto* blob = std::get_if<Database::BlobView>(&value)) {
    return sqlite3_bind_blob64(statement, index, blob->bytes.data(), blob->bytes.size(), nullptr);
  }
  return sqlite3_bind_null(statement, index);
}

}  // namespace

bool Database::Row::IsNull(int column) const {
  return sqlite3_column_type(statement_, column) == SQLITE_NULL;
}

uint64_t Database::Row::Number(int column) const {
  return sqlite3_column_int64(statement_, column);
}

std::string Database::Row::Bytes(int column) const {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {bytes, bytes + sqlite3_column_bytes(statement_, column)};
}

absl::StatusOr<std::unique_ptr<Database>> Database::Open(Directory& directory,
                                                         const std::string& name, Journal journal) {
  std::unique_ptr<Database> database(new Database(directory, name, journal));
  sqlite3* connection = nullptr;
  const int code = sqlite3_open_v2(name.c_str(), &connection,
                                   SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX,
                                   database->vfs_.name());
  database->connection_.reset(connection);
  BF_RETURN_IF_ERROR(database->Check(code));
  BF_RETURN_IF_ERROR(
      database->Script(absl::StrCat("PRAGMA page_size = ", SqliteVfs::kPageBytes).c_str()));
  int reserved = SqliteVfs::kChecksumBytes;
  BF_RETURN_IF_ERROR(database->Check(
      sqlite3_file_control(connection, "main", SQLITE_FCNTL_RESERVE_BYTES, &reserved)));
  BF_RETURN_IF_ERROR(database->Script(R"(
      PRAGMA locking_mode = EXCLUSIVE;
      PRAGMA synchronous = FULL;
      PRAGMA secure_delete = OFF;
      PRAGMA temp_store = MEMORY)"));
  BF_RETURN_IF_ERROR(database->Script(journal == Journal::kRollback
                                          ? "PRAGMA journal_mode = TRUNCATE"
                                          : "PRAGMA journal_mode = WAL"));
  return database;
}

absl::Status Database::Check(int code) {
  const absl::Status cause = vfs_.TakeError();
  if (code == SQLITE_OK) return absl::OkStatus();
  BF_RETURN_IF_ERROR(cause);
  const char* message = sqlite3_errmsg(connection_.get());
  if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB) {
    return absl::DataLossError(absl::StrCat(path_, " is damaged: ", message));
  }
  return absl::InternalError(absl::StrCat(path_, ": ", message));
}

absl::Status Database::Script(const char* sql) {
  return Check(sqlite3_exec(connection_.get(), sql, nullptr, nullptr, nullptr));
}

absl::Status Database::Run(const char* sql, Values values) {
  return Query(sql, values, [](const Row&) { return absl::OkStatus(); });
}

absl::Status Database::Query(const char* sql, Values values,
                             absl::FunctionRef<absl::Status(const Row&)> visit) {
  sqlite3_stmt* statement = statements_[sql].get();
  if (statement == nullptr) {
    BF_RETURN_IF_ERROR(Check(sqlite3_prepare_v2(connection_.get(), sql, -1, &statement, nullptr)));
    statements_[sql].reset(statement);
  }
  const absl::Cleanup reset = [statement] { sqlite3_reset(statement); };
  int index = 0;
  for (const Value& value : values) BF_RETURN_IF_ERROR(Check(Bind(statement, ++index, value)));
  while (true) {
    const int code = sqlite3_step(statement);
    if (code != SQLITE_ROW) return Check(code == SQLITE_DONE ? SQLITE_OK : code);
    BF_RETURN_IF_ERROR(visit(Row(statement)));
  }
}

absl::Status Database::Transact(absl::FunctionRef<absl::Status()> work) {
  // An earlier one is still open if it could not be rolled back.
  if (sqlite3_get_autocommit(connection_.get()) == 0) BF_RETURN_IF_ERROR(Run("ROLLBACK"));
  // If its last sync failed, it looks committed although a power cut would undo it. A
  // write-ahead log does not have that fault, and its padding would make this a second sync.
  sqlite3_file* journal = nullptr;
  sqlite3_file_control(connection_.get(), "main", SQLITE_FCNTL_JOURNAL_POINTER, &journal);
  if (journal_ == Journal::kRollback && journal->pMethods != nullptr) {
    BF_RETURN_IF_ERROR(Check(journal->pMethods->xSync(journal, SQLITE_SYNC_NORMAL)));
  }
  BF_RETURN_IF_ERROR(Run("BEGIN"));
  absl::Status status = work();
  if (status.ok()) status = Run("COMMIT");
  if (!status.ok()) Run("ROLLBACK").IgnoreError();  // SQLite may have done so itself.
  return status;
}

absl::Status Database::Parse(const Row& row, int column,
                             google::protobuf::MessageLite& message) const {
  if (message.ParseFromString(row.Bytes(column))) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat(path_, " is damaged: a row is malformed"));
}

}  // namespace binfleet
