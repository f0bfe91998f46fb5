// The processes of a simulation, and the unreliable calls between them and to the store.
#ifndef BINFLEET_TESTS_SIMULATION_NETWORK_H_
#define BINFLEET_TESTS_SIMULATION_NETWORK_H_

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "server/coordinator/service/coordinator.h"
#include "server/worker/registration.h"
#include "tests/simulation/disk.h"
#include "tests/simulation/world.h"

namespace binfleet {

struct WorkerProcess {
  std::string address;
  bool alive = true;
  bool leaving = false;  // It has been sent SIGTERM.
  // It is in a call, and may hold locks. A real one would make other calls wait.
  bool busy = false;
  MonotonicTime cut_off_until = -kNever;

  std::unique_ptr<Backend> backend;
  std::unique_ptr<CoordinatorClient> coordinator;
  std::unique_ptr<ObjectStore> store;
  std::optional<WorkerNode> node;
  std::optional<Registration> registration;
};

// A process that is killed in the middle of a call goes on until the call returns, but nothing that
// it does reaches anyone.
struct CoordinatorProcess {
  bool alive = true;
  std::unique_ptr<Directory> directory;
  std::unique_ptr<ObjectStore> store;
  std::unique_ptr<Coordinator> parts;
};

struct Network {
  // Null while it is down.
  Coordinator* coordinator() const {
    return lead != nullptr && lead->alive ? lead->parts.get() : nullptr;
  }

  World& world;
  SimulatedDisk store_disk;
  std::map<std::string, std::shared_ptr<WorkerProcess>> workers;  // Those that are alive.
  std::unique_ptr<CoordinatorProcess> lead;
};

// These lose, delay and cut short requests, lose answers, and let others run in between.
std::unique_ptr<WorkerClient> ConnectToWorker(Network& network, const std::string& address);
std::unique_ptr<CoordinatorClient> ConnectFromWorker(Network& network, WorkerProcess& worker);
// For as long as its process is `alive`.
std::unique_ptr<ObjectStore> ConnectToStore(Network& network, const bool& alive);

}  // namespace binfleet

#endif  // BINFLEET_TESTS_SIMULATION_NETWORK_H_
