#ifndef BINFLEET_SERVER_STORAGE_DATABASE_H_
#define BINFLEET_SERVER_STORAGE_DATABASE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/cancel_check.h"
#include "google/protobuf/message_lite.h"

namespace binfleet {

// One connection to SQLite or PostgreSQL. Parameters are ?1, ?2 and so on, and all columns are
// 64-bit integers or bytes. Errors name the database. Not thread-safe.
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
  using Values = absl::Span<const Value>;

  class Row {
   public:
    virtual bool IsNull(int column) const = 0;
    virtual uint64_t Number(int column) const = 0;
    virtual std::string Bytes(int column) const = 0;  // Empty for NULL.

   protected:
    ~Row() = default;
  };
  using Visit = absl::FunctionRef<absl::Status(const Row&)>;

  enum class Engine : uint8_t { kSqlite, kPostgres };

  virtual ~Database() = default;

  virtual Engine engine() const = 0;
  // A path or a URL, for messages. It has no password.
  virtual const std::string& name() const = 0;

  // Any number of statements.
  virtual absl::Status Script(const char* sql) = 0;
  // One statement, which is prepared once. Outside of a transaction it is durable on success.
  virtual absl::Status Query(std::string_view sql, Values values, Visit visit) = 0;
  // Within a transaction, its error may come from a later call.
  virtual absl::Status Run(std::string_view sql, Values values) = 0;
  // Commits, durably, unless `work` fails.
  virtual absl::Status Transact(absl::FunctionRef<absl::Status()> work) = 0;
  // FAILED_PRECONDITION if its present settings could lose a commit.
  virtual absl::Status CheckDurable() = 0;

  // The first column of the last row, if there is one.
  absl::StatusOr<std::optional<uint64_t>> QueryNumber(std::string_view sql, Values values = {});
  absl::Status Parse(const Row& row, int column, google::protobuf::MessageLite& message) const;
};

// Makes a new connection, whose waits end when the check fails.
using DatabaseConnector = std::function<absl::StatusOr<std::unique_ptr<Database>>(CancelCheck)>;

}  // namespace binfleet

#endif  // BINFLEET_SERVER_STORAGE_DATABASE_H_
