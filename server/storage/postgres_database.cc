#include "server/storage/postgres_database.h"

#include <endian.h>
#include <libpq-fe.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/status.h"

namespace binfleet {
namespace {

constexpr Oid kBytesType = 17;
constexpr Oid kInt64Type = 20;
constexpr int kBinary = 1;
// Of statements that have been sent and not answered.
constexpr size_t kMaxPipelinedBytes = size_t{4} << 20;
constexpr size_t kStatementBytes = 256;

// A timeout of a statement could cancel the wait for a standby, and that of a lock cannot. The
// tables are often nearly empty when a statement is planned, and grow later.
constexpr char kSessionSettings[] = R"(
  SET search_path = binfleet;
  SET synchronous_commit = on;
  SET default_transaction_isolation = 'read committed';
  SET client_min_messages = warning;
  SET lock_timeout = '2s';
  SET enable_seqscan = off;
  SET jit = off;
  SELECT set_config(name, '0', false) FROM pg_settings WHERE name IN (
    'statement_timeout', 'transaction_timeout', 'idle_session_timeout',
    'idle_in_transaction_session_timeout');
)";

using Result = std::unique_ptr<PGresult, decltype(&PQclear)>;

std::string OneLine(const char* text) {
  return absl::StrJoin(absl::StrSplit(text, absl::ByAnyChar(" \t\n"), absl::SkipEmpty()), " ");
}

std::string FieldOf(const PGresult* result, int field) {
  const char* text = PQresultErrorField(result, field);
  return text == nullptr ? "" : text;
}

class PostgresRow final : public Database::Row {
 public:
  PostgresRow(const PGresult* result, int row) : result_(result), row_(row) {}

  bool IsNull(int column) const override { return PQgetisnull(result_, row_, column) != 0; }
  uint64_t Number(int column) const override {
    uint64_t number = 0;
    for (const char byte : Bytes(column)) number = number << 8 | static_cast<uint8_t>(byte);
    return number;
  }
  std::string Bytes(int column) const override {
    return {PQgetvalue(result_, row_, column),
            static_cast<size_t>(PQgetlength(result_, row_, column))};
  }

 private:
  const PGresult* result_;
  int row_;
};

// A statement's values in libpq's binary form. They must outlive it.
struct Parameters {
  explicit Parameters(Database::Values values) : formats(values.size(), kBinary) {
    numbers.reserve(values.size());
    for (const Database::Value& value : values) std::visit([this](auto& one) { Add(one); }, value);
  }

  void Add(std::nullptr_t) { Add(0, nullptr, 0); }
  void Add(uint64_t number) {
    Add(kInt64Type, reinterpret_cast<const char*>(&numbers.emplace_back(htobe64(number))), 8);
  }
  void Add(std::string_view bytes) {
    Add(kBytesType, bytes.empty() ? "" : bytes.data(), bytes.size());
  }
  void Add(const Database::Blob& blob) { Add(std::string_view(blob.bytes)); }
  void Add(const Database::BlobView& blob) { Add(blob.bytes); }
  void Add(Oid type, const char* first, size_t size) {
    types.push_back(type);
    data.push_back(first);
    sizes.push_back(static_cast<int>(size));
    bytes += size;
  }

  std::vector<int> formats;
  std::vector<uint64_t> numbers;
  std::vector<Oid> types;
  std::vector<const char*> data;
  std::vector<int> sizes;
  size_t bytes = 0;
};

// Statements are pipelined, so a transaction of many takes few round trips.
class PostgresDatabase final : public Database {
 public:
  PostgresDatabase(std::string name, CancelCheck check)
      : name_(std::move(name)), check_(std::move(check)) {}

  absl::Status Open(const std::string& url) {
    // Those before `dbname` are defaults, and those after it override the URL.
    const std::array<const char*, 9> keys = {
        "connect_timeout",      "keepalives_idle",  "keepalives_interval",
        "keepalives_count",     "tcp_user_timeout", "dbname",
        "target_session_attrs", "application_name", nullptr};
    const std::array<const char*, 9> values = {
        "3", "10", "5", "3", "25000", url.c_str(), "read-write", "binfleet", nullptr};
    connection_.reset(PQconnectdbParams(keys.data(), values.data(), /*expand_dbname=*/1));
    if (PQstatus(connection_.get()) != CONNECTION_OK) return Broken();
    PQsetNoticeReceiver(connection_.get(), NoteWarning, this);
    if (PQsetnonblocking(connection_.get(), 1) != 0) return Broken();
    has_several_hosts_ = HasSeveralHosts();
    BF_RETURN_IF_ERROR(Script(kSessionSettings));
    return CheckDurable();
  }

  Engine engine() const override { return Engine::kPostgres; }
  const std::string& name() const override { return name_; }

  absl::Status CheckDurable() override {
    constexpr char kSettings[] = R"(
      SELECT current_setting('fsync'), current_setting('full_page_writes'),
             current_setting('synchronous_standby_names'))";
    return Query(kSettings, {}, [this](const Row& row) {
      const char* fault = nullptr;
      if (has_several_hosts_ && row.Bytes(2).empty()) {
        fault =
            "no synchronous_standby_names, so a failover to another of its hosts could lose "
            "acknowledged tasks; set that, or name one host";
      }
      if (row.Bytes(1) != "on") {
        fault = "full_page_writes = off, so a power cut could lose acknowledged tasks; turn it on";
      }
      if (row.Bytes(0) != "on") {
        fault = "fsync = off, so a power cut could lose acknowledged tasks; turn it on";
      }
      if (fault == nullptr) return absl::OkStatus();
      return absl::FailedPreconditionError(absl::StrCat(name_, " has ", fault));
    });
  }

  absl::Status Script(const char* sql) override {
    BF_RETURN_IF_ERROR(Await().status());
    if (PQexitPipelineMode(connection_.get()) != 1 || PQsendQuery(connection_.get(), sql) != 1) {
      return Broken();
    }
    while (true) {
      BF_ASSIGN_OR_RETURN(const Result result, Next());
      if (result == nullptr) break;
    }
    return PQenterPipelineMode(connection_.get()) == 1 ? absl::OkStatus() : Broken();
  }

  absl::Status Run(std::string_view sql, Values values) override {
    BF_RETURN_IF_ERROR(Send(sql, values));
    if (in_transaction_ && pipelined_bytes_ < kMaxPipelinedBytes) return absl::OkStatus();
    return Await().status();
  }

  absl::Status Query(std::string_view sql, Values values, Visit visit) override {
    BF_RETURN_IF_ERROR(Send(sql, values));
    BF_ASSIGN_OR_RETURN(const Result result, Await(/*stands_alone=*/!in_transaction_));
    for (int row = 0; row < PQntuples(result.get()); ++row) {
      BF_RETURN_IF_ERROR(visit(PostgresRow(result.get(), row)));
    }
    return absl::OkStatus();
  }

  absl::Status Transact(absl::FunctionRef<absl::Status()> work) override {
    in_transaction_ = true;
    absl::Status status = Run("BEGIN", {});
    if (status.ok()) status = work();
    in_transaction_ = false;
    // A COMMIT after an error would succeed, and roll back.
    BF_RETURN_IF_ERROR(Run(status.ok() ? "COMMIT" : "ROLLBACK", {}));
    return status;
  }

 private:
  // A commit whose wait for the standby is cancelled gives only a warning.
  static void NoteWarning(void* self, const PGresult* notice) {
    if (FieldOf(notice, PG_DIAG_SEVERITY_NONLOCALIZED) != "WARNING") return;
    static_cast<PostgresDatabase*>(self)->warning_ = FieldOf(notice, PG_DIAG_MESSAGE_PRIMARY);
  }

  // They may also come from the environment, or from a service file.
  bool HasSeveralHosts() const {
    const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> options(
        PQconninfo(connection_.get()), PQconninfoFree);
    for (const PQconninfoOption* one = options.get(); one != nullptr && one->keyword != nullptr;
         ++one) {
      if (absl::StartsWith(one->keyword, "host") && one->val != nullptr &&
          absl::StrContains(one->val, ',')) {
        return true;
      }
    }
    return false;
  }

  absl::Status Close(const std::string& cause) {
    failure_.Update(absl::UnavailableError(absl::StrCat(name_, ": ", cause)));
    connection_.reset();
    return failure_;
  }

  absl::Status Broken() { return Close(OneLine(PQerrorMessage(connection_.get()))); }

  absl::Status Send(std::string_view sql, Values values) {
    BF_RETURN_IF_ERROR(failure_);
    const Parameters parameters(values);
    const auto count = static_cast<int>(values.size());
    auto statement = statements_.find(sql);
    if (statement == statements_.end()) {
      statement = statements_.emplace(sql, absl::StrCat("s", statements_.size())).first;
      std::string text(sql);
      std::ranges::replace(text, '?', '$');
      if (PQsendPrepare(connection_.get(), statement->second.c_str(), text.c_str(), count,
                        parameters.types.data()) != 1) {
        return Broken();
      }
    }
    if (PQsendQueryPrepared(connection_.get(), statement->second.c_str(), count,
                            parameters.data.data(), parameters.sizes.data(),
                            parameters.formats.data(), kBinary) != 1) {
      return Broken();
    }
    pipelined_bytes_ += kStatementBytes + parameters.bytes;
    return absl::OkStatus();
  }

  // Gives the result of the last statement, once all that were sent have ended. Outside of a
  // transaction they have then been committed.
  absl::StatusOr<Result> Await(bool stands_alone = false) {
    BF_RETURN_IF_ERROR(failure_);
    Result last(nullptr, PQclear);
    if (std::exchange(pipelined_bytes_, 0) == 0) return last;
    if (PQpipelineSync(connection_.get()) != 1) return Broken();
    absl::Status damage;
    while (true) {
      BF_ASSIGN_OR_RETURN(Result result, Next(stands_alone ? &damage : nullptr));
      if (result == nullptr) continue;
      if (PQresultStatus(result.get()) == PGRES_PIPELINE_SYNC) break;
      last = std::move(result);
    }
    BF_RETURN_IF_ERROR(damage);
    return last;
  }

  // Null between statements. Given `damage`, a damaged row sets that, and the connection goes on.
  absl::StatusOr<Result> Next(absl::Status* damage = nullptr) {
    PGconn* const connection = connection_.get();
    while (PQisBusy(connection) != 0) {
      const int unsent = PQflush(connection);
      if (unsent < 0) return Broken();
      if (PQisBusy(connection) == 0) break;  // Flushing reads too.
      if (const absl::Status go_on = check_(); !go_on.ok()) {
        return Close(std::string(go_on.message()));
      }
      pollfd socket = {PQsocket(connection), static_cast<int16_t>(POLLIN | (unsent * POLLOUT)), 0};
      poll(&socket, 1, static_cast<int>(absl::ToInt64Milliseconds(kPollInterval)));
      if (PQconsumeInput(connection) != 1) return Broken();
    }
    Result result(PQgetResult(connection), PQclear);
    if (result != nullptr && PQresultStatus(result.get()) == PGRES_FATAL_ERROR) {
      // The details of an error may quote a row.
      const std::string message = FieldOf(result.get(), PG_DIAG_MESSAGE_PRIMARY);
      if (message.empty()) return Broken();
      // Not XX002, since a damaged index can be rebuilt.
      const bool is_damaged = FieldOf(result.get(), PG_DIAG_SQLSTATE) == "XX001";
      if (!is_damaged || damage == nullptr) return Close(message);
      *damage = absl::DataLossError(absl::StrCat(name_, " is damaged: ", message));
    }
    if (PQstatus(connection) != CONNECTION_OK) return Broken();
    if (!warning_.empty()) return Close(warning_);
    return result;
  }

  const std::string name_;
  const CancelCheck check_;
  std::unique_ptr<PGconn, decltype(&PQfinish)> connection_{nullptr, PQfinish};
  bool has_several_hosts_ = false;
  std::map<std::string, std::string, std::less<>> statements_;  // Their names, by their text.
  size_t pipelined_bytes_ = 0;
  bool in_transaction_ = false;
  std::string warning_;
  absl::Status failure_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Database>> ConnectToPostgres(const PostgresUrl& url,
                                                            CancelCheck check) {
  auto database = std::make_unique<PostgresDatabase>(url.name, std::move(check));
  BF_RETURN_IF_ERROR(database->Open(url.text));
  return database;
}

}  // namespace binfleet
