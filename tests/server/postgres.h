// The PostgreSQL that run_with_postgres.py starts.
#ifndef BINFLEET_TESTS_SERVER_POSTGRES_H_
#define BINFLEET_TESTS_SERVER_POSTGRES_H_

#include <cstdint>
#include <memory>
#include <string>

#include "server/storage/postgres_database.h"

namespace binfleet {

// The tables of a new fleet, for a user who is no superuser. There may be one at a time.
class TestDatabase {
 public:
  TestDatabase();
  // Resets the server's settings.
  ~TestDatabase();

  const PostgresUrl& url() const { return url_; }
  DatabaseConnector connector() const;
  std::unique_ptr<Database> Connect() const;

  // These two run as the superuser, and never wait for a standby.
  static void Run(const std::string& sql);
  static uint64_t Number(const std::string& sql);

  // Returns once new connections have the setting.
  void Set(const std::string& name, const std::string& value);
  // From now on every commit waits for a synchronous standby that does not exist.
  void LoseStandby();
  void RegainStandby() { Set("synchronous_standby_names", ""); }
  // The process of a connection whose commit has begun to wait for that standby.
  static uint64_t AwaitWaitingCommit();

  static void BackUp();
  static void Restore();

 private:
  const PostgresUrl url_;
  bool has_settings_ = false;
};

}  // namespace binfleet

#endif  // BINFLEET_TESTS_SERVER_POSTGRES_H_
