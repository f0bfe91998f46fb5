#ifndef BINFLEET_SERVER_STORAGE_DATABASE_H_
#define BINFLEET_SERVER_STORAGE_DATABASE_H_

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "google/protobuf/message_lite.h"
#include "server/storage/sqlite_vfs.h"

namespace binfleet {

// A SQLite database in a Directory. Errors name its file. Not thread-safe.
class Database {
 public:
  struct Blob {
    std::string bytes;
  };
  struct BlobView {
    std::string_view bytes;
  };
  // Numbers are stored with their bits unchanged, so the largest look negative to SQL.
  using Value = std::variant<std::nullptr_t, uint64_t, std::string_view, Blob, BlobView>;
  using Values = std::initializer_list<Value>;

  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}

    bool IsNull(int column) const;
    uint64_t Number(int column) const;
    std::string Bytes(int column) const;  // Of a text or a blob.

   private:
    sqlite3_stmt* statement_;
  };

  enum class Journal : uint8_t {
    kRollback,
    kWriteAhead,  // A commit takes one sync, where the other takes three.
  };

  static absl::StatusOr<std::unique_ptr<Database>> Open(Directory& directory,
                                                        const std::string& name,
                                                        Journal journal = Journal::kRollback);

  const std::string& path() const { return path_; }

  // Any number of statements.
  absl::Status Script(const char* sql);

  // One statement, which is prepared once. `sql` must be a literal.
  absl::Status Run(const char* sql, Values values = {});
  absl::Status Query(const char* sql, Values values,
                     absl::FunctionRef<absl::Status(const Row&)> visit);

  // By the last statement that wrote.
  int changed_rows() const { return sqlite3_changes(connection_.get()); }

  // Commits, durably, unless `work` fails.
  absl::Status Transact(absl::FunctionRef<absl::Status()> work);

  absl::Status Parse(const Row& row, int column, google::protobuf::MessageLite& message) const;

 private:
  struct Release {
    void operator()(sqlite3* connection) const { sqlite3_close(connection); }
    void operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }
  };

  Database(Directory& directory, const std::string& name, Journal journal)
      : path_(directory.PathOf(name)), journal_(journal), vfs_(directory) {}

  absl::Status Check(int code);

  const std::string path_;
  const Journal journal_;
  SqliteVfs vfs_;
  std::unique_ptr<sqlite3, Release> connection_;
  absl::flat_hash_map<const char*, std::unique_ptr<sqlite3_stmt, Release>> statements_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_STORAGE_DATABASE_H_
