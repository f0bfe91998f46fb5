#include "server/storage/sqlite_database.h"

#include <sqlite3.h>

#include <map>

#include "absl/cleanup/cleanup.h"
#include "core/status.h"
#include "server/storage/sqlite_vfs.h"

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

class SqliteRow final : public Database::Row {
 public:
  explicit SqliteRow(sqlite3_stmt* statement) : statement_(statement) {}

  bool IsNull(int column) const override {
    return sqlite3_column_type(statement_, column) == SQLITE_NULL;
  }
  uint64_t Number(int column) const override { return sqlite3_column_int64(statement_, column); }
  std::string Bytes(int column) const override {
    const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column));
    return {bytes, bytes + sqlite3_column_bytes(statement_, column)};
  }

 private:
  sqlite3_stmt* statement_;
};

class SqliteDatabase final : public Database {
 public:
  SqliteDatabase(Directory& directory, const std::string& file, SqliteJournal journal)
      : path_(directory.PathOf(file)), journal_(journal), vfs_(directory) {}

  absl::Status Open(const std::string& file) {
    sqlite3* connection = nullptr;
    const int code = sqlite3_open_v2(
        file.c_str(), &connection, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX,
        vfs_.name());
    connection_.reset(connection);
    BF_RETURN_IF_ERROR(Check(code));
    BF_RETURN_IF_ERROR(Script(absl::StrCat("PRAGMA page_size = ", SqliteVfs::kPageBytes).c_str()));
    int reserved = SqliteVfs::kChecksumBytes;
    BF_RETURN_IF_ERROR(
        Check(sqlite3_file_control(connection, "main", SQLITE_FCNTL_RESERVE_BYTES, &reserved)));
    BF_RETURN_IF_ERROR(Script(R"(
        PRAGMA locking_mode = EXCLUSIVE;
        PRAGMA synchronous = FULL;
        PRAGMA secure_delete = OFF;
        PRAGMA temp_store = MEMORY)"));
    return Script(journal_ == SqliteJournal::kRollback ? "PRAGMA journal_mode = TRUNCATE"
                                                       : "PRAGMA journal_mode = WAL");
  }

  Engine engine() const override { return Engine::kSqlite; }
  const std::string& name() const override { return path_; }
  absl::Status CheckDurable() override { return absl::OkStatus(); }

  absl::Status Script(const char* sql) override {
    return Check(sqlite3_exec(connection_.get(), sql, nullptr, nullptr, nullptr));
  }

  absl::Status Run(std::string_view sql, Values values) override {
    return Query(sql, values, [](const Row&) { return absl::OkStatus(); });
  }

  absl::Status Query(std::string_view sql, Values values, Visit visit) override {
    BF_ASSIGN_OR_RETURN(sqlite3_stmt * statement, Prepare(sql));
    const absl::Cleanup reset = [statement] { sqlite3_reset(statement); };
    int index = 0;
    for (const Value& value : values) BF_RETURN_IF_ERROR(Check(Bind(statement, ++index, value)));
    while (true) {
      const int code = sqlite3_step(statement);
      if (code != SQLITE_ROW) return Check(code == SQLITE_DONE ? SQLITE_OK : code);
      BF_RETURN_IF_ERROR(visit(SqliteRow(statement)));
    }
  }

  absl::Status Transact(absl::FunctionRef<absl::Status()> work) override {
    // An earlier one is still open if it could not be rolled back.
    if (sqlite3_get_autocommit(connection_.get()) == 0) BF_RETURN_IF_ERROR(Run("ROLLBACK", {}));
    // If its last sync failed, it looks committed although a power cut would undo it. A
    // write-ahead log does not have that fault, and its padding would make this a second sync.
    sqlite3_file* journal = nullptr;
    sqlite3_file_control(connection_.get(), "main", SQLITE_FCNTL_JOURNAL_POINTER, &journal);
    if (journal_ == SqliteJournal::kRollback && journal->pMethods != nullptr) {
      BF_RETURN_IF_ERROR(Check(journal->pMethods->xSync(journal, SQLITE_SYNC_NORMAL)));
    }
    BF_RETURN_IF_ERROR(Run("BEGIN", {}));
    absl::Status status = work();
    if (status.ok()) status = Run("COMMIT", {});
    if (!status.ok()) Run("ROLLBACK", {}).IgnoreError();  // SQLite may have done so itself.
    return status;
  }

 private:
  struct Release {
    void operator()(sqlite3* connection) const { sqlite3_close(connection); }
    void operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }
  };

  absl::StatusOr<sqlite3_stmt*> Prepare(std::string_view sql) {
    if (const auto found = statements_.find(sql); found != statements_.end()) {
      return found->second.get();
    }
    sqlite3_stmt* statement = nullptr;
    BF_RETURN_IF_ERROR(Check(sqlite3_prepare_v2(
        connection_.get(), sql.data(), static_cast<int>(sql.size()), &statement, nullptr)));
    statements_[std::string(sql)].reset(statement);
    return statement;
  }

  absl::Status Check(int code) {
    const absl::Status cause = vfs_.TakeError();
    if (code == SQLITE_OK) return absl::OkStatus();
    BF_RETURN_IF_ERROR(cause);
    const char* message = sqlite3_errmsg(connection_.get());
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB) {
      return absl::DataLossError(absl::StrCat(path_, " is damaged: ", message));
    }
    return absl::InternalError(absl::StrCat(path_, ": ", message));
  }

  const std::string path_;
  const SqliteJournal journal_;
  SqliteVfs vfs_;
  std::unique_ptr<sqlite3, Release> connection_;
  std::map<std::string, std::unique_ptr<sqlite3_stmt, Release>, std::less<>> statements_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Database>> OpenSqlite(Directory& directory, const std::string& name,
                                                     SqliteJournal journal) {
  auto database = std::make_unique<SqliteDatabase>(directory, name, journal);
  BF_RETURN_IF_ERROR(database->Open(name));
  return database;
}

}  // namespace binfleet
