#include "tests/simulation/simulation.h"

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/cpu/cpu_backend.h"
#include "tests/simulation/clients.h"
#include "tests/simulation/network.h"

namespace binfleet {
namespace {

constexpr int kFaultySteps = 6000;
constexpr int kMaxHealingSteps = 60'000;
constexpr uint64_t kTileBytes = 32 << 10;
constexpr size_t kMaxWorkers = 4;

class Simulation {
 public:
  explicit Simulation(uint64_t seed) : world_(seed) {
    // The books take about 40 tiles, and so must sometimes take turns.
    budget_ = (7 + world_.Below(30)) * kTileBytes;
    options_.journal_limit = (1 + world_.Below(8)) << 20;
    options_.backlog_limit = (1 + world_.Below(2000)) << 10;
    options_.min_checkpoint_bytes = world_.Below(100'000);
    options_.checkpoint_interval_seconds = static_cast<double>(1 + world_.Below(12));
    options_.worker_timeout_seconds = 6;
    for (const auto step : {&Clients::BeginTask, &Clients::CommitTask, &Clients::CommitTask,
                            &Clients::BeginRead, &Clients::ContinueRead, &Clients::ResetBook}) {
      client_loops_.push_back(world_.Start([this, step] { (clients_.*step)(); }));
    }
    disturbances_ = world_.Start([this] { Disturb(); });
  }

  ~Simulation() { clients_.Disconnect(); }

  SimulationReport Run() {
    for (int step = 0; step < kFaultySteps && world_.outcome().ok(); ++step) Step();
    world_.StopFaults();
    clients_.StopStarting();
    healing_ = true;
    RunUntil("the fleet does not recover",
             [this] { return clients_.are_done() && network_.coordinator() != nullptr; });
    client_loops_.clear();
    if (world_.outcome().ok()) {
      if (const absl::Status deleted = clients_.DeleteBooks(); !deleted.ok())
        world_.Fail(deleted.ToString());
    }
    RunUntil("garbage stays", [this] {
      return network_.store_disk.file_count() == 1 && network_.coordinator() != nullptr &&
             network_.coordinator()->log->bytes() == 0;
    });
    return {world_.outcome(), world_.faults(), clients_.acknowledged(), clients_.reads(),
            world_.Digest()};
  }

 private:
  void RunUntil(const char* otherwise, const std::function<bool()>& done) {
    for (int step = 0; world_.outcome().ok() && !done(); ++step) {
      if (step == kMaxHealingSteps)
        world_.Fail(absl::StrCat(otherwise, "; lately: ", clients_.last_trouble()));
      Step();
    }
  }

  // Only here is no call under way, so that a dead coordinator can be replaced.
  void Step() {
    world_.Step();
    if (Coordinator* coordinator = network_.coordinator()) {
      const absl::Status health = coordinator->log->health();
      if (!health.ok()) world_.Fail(absl::StrCat("the coordinator stops: ", health.message()));
    } else if (world_.OneIn(40)) {
      RestartCoordinator();
    }
  }

  absl::Status BeforeDiskCall(CoordinatorProcess& process) {
    // The log's own thread would collect garbage while another waits for the disk.
    if (process.alive && process.parts != nullptr && world_.OneIn(10)) {
      process.parts->log->objects().Collect().IgnoreError();
    }
    if (process.alive && world_.Strikes("coordinator killed in a write", 4000))
      process.alive = false;
    return process.alive ? absl::OkStatus() : absl::UnavailableError("the process is dead");
  }

  void RestartCoordinator() {
    clients_.Disconnect();
    network_.lead.reset();
    if (world_.Strikes("power cut", 2)) {
      data_disk_.CutPower(world_);
      network_.store_disk.CutPower(world_);
    }
    network_.lead = std::make_unique<CoordinatorProcess>();
    CoordinatorProcess& process = *network_.lead;
    process.directory = data_disk_.Mount([this, &process] { return BeforeDiskCall(process); });
    process.store = ConnectToStore(network_, process.alive);
    const auto start_loop = [this, &process](LoopWork work) {
      return world_.Start([&process, step = std::move(work.step)] {
        if (process.alive) step();
      });
    };
    auto opened = Coordinator::Open(
        options_, {std::bind_front(ConnectToWorker, std::ref(network_)), process.directory.get(),
                   process.store.get(), &world_, start_loop});
    if (opened.ok()) {
      process.parts = *std::move(opened);
    } else if (std::exchange(process.alive, false) && !absl::IsUnavailable(opened.status())) {
      world_.Fail(absl::StrCat("the coordinator does not start: ", opened.status().message()));
    }
  }

  void StartWorker() {
    const auto worker = std::make_shared<WorkerProcess>();
    worker->address = absl::StrCat("worker-", ++started_, ".invalid:1");
    worker->backend = cpu::OpenBackend({.memory_bytes = budget_, .threads = 1});
    worker->coordinator = ConnectFromWorker(network_, *worker);
    worker->store = ConnectToStore(network_, worker->alive);
    worker_pb::Profile profile;
    profile.set_address(worker->address);
    profile.set_device("cpu");
    profile.set_memory_budget(budget_);
    WorkerNode& node =
        worker->node.emplace(WorkerNode::Parts{*worker->backend, *worker->coordinator,
                                               worker->store.get(), nullptr, absl::ZeroDuration()});
    worker->registration.emplace(node, std::move(profile));
    network_.workers[worker->address] = worker;
    heartbeats_[worker->address] = world_.Start([this, worker] {
      if (worker->busy) return;
      if (!worker->leaving) return worker->registration->Renew().IgnoreError();
      if (!worker->registration->AskToLeave(/*at_once=*/world_.OneIn(100))) EndWorker(*worker);
    });
  }

  void EndWorker(WorkerProcess& worker) {
    const std::string address = worker.address;
    worker.alive = false;
    heartbeats_.erase(address);
    network_.workers.erase(address);
  }

  void Disturb() {
    if (network_.workers.size() < kMaxWorkers &&
        world_.OneIn(healing_ ? 2 : 3 + 6 * network_.workers.size()))
      StartWorker();
    if (network_.coordinator() != nullptr && world_.Strikes("coordinator killed", 60))
      network_.lead->alive = false;
    if (network_.workers.empty()) return;
    const auto chosen = static_cast<ptrdiff_t>(world_.Below(network_.workers.size()));
    WorkerProcess& worker = *std::next(network_.workers.begin(), chosen)->second;
    if (world_.Strikes("worker killed", 40)) {
      EndWorker(worker);
    } else if (world_.Strikes("worker stopped", 80)) {
      worker.leaving = true;
    } else if (world_.Strikes("worker cut off", 50)) {
      worker.cut_off_until = world_.Now() + absl::Milliseconds(world_.Below(8000));
    }
  }

  World world_;
  SimulatedDisk data_disk_;
  CoordinatorOptions options_;
  uint64_t budget_ = 0;
  int started_ = 0;
  bool healing_ = false;
  Network network_ = {world_};
  Clients clients_{network_};
  std::map<std::string, std::unique_ptr<Loop>> heartbeats_;
  std::vector<std::unique_ptr<Loop>> client_loops_;
  std::unique_ptr<Loop> disturbances_;
};

}  // namespace

SimulationReport Simulate(uint64_t seed) { return Simulation(seed).Run(); }

}  // namespace binfleet
