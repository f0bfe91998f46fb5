#include "tests/server/postgres.h"

#include <cstdlib>
#include <functional>
#include <optional>

#include "absl/strings/str_format.h"
#include "server/coordinator/log/schema.h"
#include "tests/server/fakes.h"
#include "tests/status_matchers.h"

namespace binfleet {
namespace {

constexpr char kWaiting[] = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep'";

// Without the variable libpq would try the machine's own server.
PostgresUrl UrlFrom(const char* variable) {
  const char* const text = std::getenv(variable);
  if (text == nullptr) {
    ADD_FAILURE() << "run this through tests/server/run_with_postgres.py";
    std::abort();
  }
  return PostgresUrl::Parse(text).value();
}

Database& Superuser() {
  static Database* const kDatabase = [] {
    auto database =
        ConnectToPostgres(UrlFrom("TEST_POSTGRES_SUPERUSER_URL"), absl::OkStatus).value();
    EXPECT_OK(database->Script("SET synchronous_commit = local; SET lock_timeout = 0"));
    return database.release();
  }();
  return *kDatabase;
}

std::string ForEachTable(const char* statements) {
  return absl::StrFormat(R"(DO $$ DECLARE t text; BEGIN
      FOR t IN SELECT tablename FROM pg_tables WHERE schemaname = 'binfleet' LOOP
        EXECUTE format('%s', t);
      END LOOP; END $$)",
                         statements);
}

}  // namespace

// Making the tables anew would take much longer than most tests.
TestDatabase::TestDatabase() : url_(UrlFrom("TEST_POSTGRES_URL")) {
  static const bool kHasTables = MigratePostgresTables(*Connect()).ok();
  EXPECT_TRUE(kHasTables);
  Run(ForEachTable("DELETE FROM %I"));
  Run(R"(INSERT INTO lease VALUES (0, 0, 0, ''); INSERT INTO fleet VALUES (1, 0, 0, 0);
         INSERT INTO cursor VALUES (0, 0, 0))");
}

TestDatabase::~TestDatabase() {
  if (!has_settings_) return;
  Set("fsync", "on");
  Set("full_page_writes", "on");
  RegainStandby();
}

DatabaseConnector TestDatabase::connector() const {
  return std::bind_front(ConnectToPostgres, url_);
}

std::unique_ptr<Database> TestDatabase::Connect() const {
  return ConnectToPostgres(url_, absl::OkStatus).value();
}

void TestDatabase::Run(const std::string& sql) { EXPECT_OK(Superuser().Script(sql.c_str())); }

uint64_t TestDatabase::Number(const std::string& sql) {
  return Superuser().QueryNumber(sql).value().value_or(0);
}

void TestDatabase::Set(const std::string& name, const std::string& value) {
  has_settings_ = true;
  Run(absl::StrFormat("ALTER SYSTEM SET %s = '%s'", name, value));
  Run("SELECT pg_reload_conf()");
  const std::string is_set =
      absl::StrFormat("SELECT (current_setting('%s') = '%s')::int", name, value);
  EXPECT_TRUE(Eventually([&] { return Number(is_set) == 1; }));
}

// Commits wait only once the checkpointer has read the setting too.
void TestDatabase::LoseStandby() {
  Set("synchronous_standby_names", "missing");
  uint64_t probe = 0;
  const auto database = ConnectToPostgres(url_, [&] {
                          probe = Number(kWaiting);
                          return probe == 0 ? absl::OkStatus() : absl::CancelledError("it waits");
                        }).value();
  EXPECT_TRUE(Eventually([&] {
    return !database->Script("INSERT INTO workers VALUES (0); DELETE FROM workers WHERE id = 0")
                .ok();
  }));
  Run(absl::StrFormat("SELECT pg_terminate_backend(%d)", probe));
  EXPECT_TRUE(Eventually([&] { return Number(kWaiting) == 0; }));
}

uint64_t TestDatabase::AwaitWaitingCommit() {
  uint64_t process = 0;
  EXPECT_TRUE(Eventually([&] {
    process = Number(kWaiting);
    return process != 0;
  }));
  return process;
}

void TestDatabase::BackUp() {
  Run("DISCARD TEMP");
  Run(ForEachTable("CREATE TEMP TABLE old_%1$s AS TABLE %1$I"));
}

void TestDatabase::Restore() {
  Run(ForEachTable("DELETE FROM %1$I; INSERT INTO %1$I TABLE old_%1$s"));
}

}  // namespace binfleet
