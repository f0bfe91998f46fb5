#ifndef BINFLEET_TESTS_SIMULATION_SHARED_DATABASE_H_
#define BINFLEET_TESTS_SIMULATION_SHARED_DATABASE_H_

#include <memory>

#include "server/storage/database.h"
#include "tests/simulation/network.h"

namespace binfleet {

// Stands in for PostgreSQL: one SQLite database with all tables, behind unreliable connections. A
// transaction is one step, and others run before and after it.
class SharedDatabase {
 public:
  explicit SharedDatabase(World& world);

  // The process must outlive the connections.
  DatabaseConnector ConnectorOf(CoordinatorProcess& process);
  // Breaks all connections, and refuses new ones for that long.
  void Restart(absl::Duration outage);

 private:
  class Connection;

  World& world_;
  SimulatedDisk disk_;
  const std::unique_ptr<Directory> directory_;
  const std::unique_ptr<Database> database_;
  bool is_serving_ = false;
  uint64_t restarts_ = 0;
  MonotonicTime away_until_ = -kNever;
};

}  // namespace binfleet

#endif  // BINFLEET_TESTS_SIMULATION_SHARED_DATABASE_H_
