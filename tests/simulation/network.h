// The processes of a simulation, and the unreliable calls between them and to the store.
#ifndef BINFLEET_TESTS_SIMULATION_NETWORK_H_
#define BINFLEET_TESTS_SIMULATION_NETWORK_H_

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "server/coordinator/follower/remote_committer.h"
#include "server/coordinator/log/election.h"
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
  std::unique_ptr<SliceFetcher> slices;
  std::unique_ptr<ObjectStore> store;
  std::optional<WorkerNode> node;
  std::optional<Registration> registration;
};

// A process that is killed in the middle of a call goes on until the call returns, but nothing that
// it does reaches anyone. A deposed lead runs on until its own log tells it.
struct CoordinatorProcess {
  CoordinatorProcess(World& world, std::string address)
      : world(world), address(std::move(address)), segments(world.Below(2 << 20), world) {}

  // It may be entered.
  bool is_running() const { return alive && !busy && frozen_until < world.Now(); }
  // What a caller hears of a refusal, which the lead first confirms that it may give.
  absl::Status Confirmed(const absl::Status& status) const;

  World& world;
  const std::string address;
  bool alive = true;
  bool busy = false;  // It waits for the database, and may hold locks.
  MonotonicTime frozen_until = -kNever;
  std::unique_ptr<Directory> directory;
  std::unique_ptr<ObjectStore> store;
  std::optional<Election> election;
  lead_pb::LogMark seen;
  ClaimCache claims;
  SegmentCache segments;
  uint64_t epoch = 0;                 // Of `lead`.
  std::unique_ptr<Coordinator> lead;  // Null while it only follows.
  std::vector<std::unique_ptr<Loop>> loops;
};

struct Network {
  // Both give null if none is running. The second may give a lead that has been deposed.
  CoordinatorProcess* AnyCoordinator() const;
  CoordinatorProcess* AnyLead() const;
  CoordinatorProcess* FindRunning(const std::string& address) const;

  World& world;
  SimulatedDisk store_disk;
  std::map<std::string, std::shared_ptr<WorkerProcess>> workers;  // Those that are alive.
  std::map<std::string, std::unique_ptr<CoordinatorProcess>> coordinators;
};

// These lose, delay and cut short requests, lose answers, and let others run in between.
std::unique_ptr<WorkerClient> ConnectToWorker(Network& network, const CoordinatorProcess& from,
                                              const std::string& address);
std::unique_ptr<CoordinatorClient> ConnectFromWorker(Network& network, WorkerProcess& worker);
std::unique_ptr<SliceFetcher> ConnectToFollowers(Network& network, WorkerProcess& worker);
// Both processes must outlive it.
std::unique_ptr<StageStream> OpenStage(const CoordinatorProcess& follower,
                                       CoordinatorProcess& lead);
// For as long as its process is `alive`.
std::unique_ptr<ObjectStore> ConnectToStore(Network& network, const bool& alive);

}  // namespace binfleet

#endif  // BINFLEET_TESTS_SIMULATION_NETWORK_H_
