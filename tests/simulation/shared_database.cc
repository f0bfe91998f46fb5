#include "tests/simulation/shared_database.h"

#include <utility>

#include "core/check.h"
#include "core/status.h"
#include "server/coordinator/log/schema.h"
#include "server/storage/sqlite_database.h"

namespace binfleet {

class SharedDatabase::Connection final : public Database {
 public:
  Connection(SharedDatabase& server, CoordinatorProcess& process)
      : server_(server), database_(*server.database_), process_(process), run_(server.restarts_) {}

  Engine engine() const override { return Engine::kSqlite; }
  const std::string& name() const override { return database_.name(); }
  absl::Status CheckDurable() override { return absl::OkStatus(); }

  absl::Status Script(const char* sql) override {
    return Exchange([&] { return database_.Script(sql); });
  }
  absl::Status Query(std::string_view sql, Values values, Visit visit) override {
    return Exchange([&] { return database_.Query(sql, values, visit); });
  }
  absl::Status Run(std::string_view sql, Values values) override {
    return Exchange([&] { return database_.Run(sql, values); });
  }
  absl::Status Transact(absl::FunctionRef<absl::Status()> work) override {
    return Exchange([&] { return database_.Transact(work); });
  }

 private:
  absl::Status Exchange(absl::FunctionRef<absl::Status()> serve) {
    if (server_.is_serving_) return serve();  // It is part of a transaction, or visits a row.
    BF_RETURN_IF_ERROR(Travel("lost statement"));
    server_.is_serving_ = true;
    absl::Status status = serve();
    server_.is_serving_ = false;
    BF_RETURN_IF_ERROR(Travel("lost result"));
    return status;
  }

  absl::Status Travel(const char* fault) {
    World& world = server_.world_;
    const bool was_busy = std::exchange(process_.busy, true);
    if (world.OneIn(4)) world.Yield();
    process_.busy = was_busy;
    if (process_.alive && world.Strikes("coordinator killed in a statement", 8000))
      process_.alive = false;
    broken_ = broken_ || !process_.alive || run_ != server_.restarts_ || world.Strikes(fault, 1500);
    return broken_ ? absl::UnavailableError("the connection is broken") : absl::OkStatus();
  }

  SharedDatabase& server_;
  Database& database_;
  CoordinatorProcess& process_;
  const uint64_t run_;
  bool broken_ = false;
};

SharedDatabase::SharedDatabase(World& world)
    : world_(world),
      directory_(disk_.Mount([] { return absl::OkStatus(); })),
      database_(OpenSqlite(*directory_, "shared", SqliteJournal::kWriteAhead).value()) {
  BF_CHECK(MigrateLogTables(*database_).ok() && MigrateMetadataTables(*database_).ok());
  BF_CHECK(database_
               ->Script(R"(CREATE TABLE lease(epoch, renewals, process, address);
                                INSERT INTO lease VALUES (0, 0, 0, ''))")
               .ok());
}

DatabaseConnector SharedDatabase::ConnectorOf(CoordinatorProcess& process) {
  return
      [this, &process](const CancelCheck& /*check*/) -> absl::StatusOr<std::unique_ptr<Database>> {
        if (world_.Now() < away_until_) return absl::UnavailableError("the database is away");
        return std::make_unique<Connection>(*this, process);
      };
}

void SharedDatabase::Restart(absl::Duration outage) {
  ++restarts_;
  away_until_ = world_.Now() + outage;
}

}  // namespace binfleet
