#include "tests/simulation/simulation.h"

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/cpu/cpu_backend.h"
#include "tests/simulation/clients.h"
#include "tests/simulation/network.h"
#include "tests/simulation/shared_database.h"

namespace binfleet {
namespace {

constexpr int kFaultySteps = 6000;
constexpr int kMaxHealingSteps = 60'000;
constexpr uint64_t kTileBytes = 32 << 10;
constexpr size_t kMaxWorkers = 4;
constexpr size_t kCoordinators = 3;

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
    if (seed % 2 == 0) database_.emplace(world_);
    for (const auto step : {&Clients::BeginTask, &Clients::CommitTask, &Clients::CommitTask,
                            &Clients::BeginRead, &Clients::ContinueRead, &Clients::ResetBook}) {
      client_loops_.push_back(world_.Start([this, step] { (clients_.*step)(); }));
    }
    disturbances_ = world_.Start([this] { Disturb(); });
  }

  ~Simulation() {
    clients_.Disconnect();
    for (const auto& [address, process] : network_.coordinators) process->alive = false;
    network_.coordinators.clear();
  }

  SimulationReport Run() {
    for (int step = 0; step < kFaultySteps && world_.outcome().ok(); ++step) Step();
    world_.StopFaults();
    clients_.StopStarting();
    healing_ = true;
    RunUntil("the fleet does not recover", [this] { return clients_.are_done(); });
    client_loops_.clear();
    RunUntil("the books cannot be deleted", [this] { return clients_.DeleteBooks(); });
    RunUntil("garbage stays", [this] {
      const CoordinatorProcess* lead = network_.AnyLead();
      return network_.store_disk.file_count() == 1 && lead != nullptr &&
             lead->lead->log->bytes() == 0 && lead->lead->log->Confirm().ok();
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

  // Only here is no call under way, so that a dead process or a deposed lead can be destroyed.
  void Step() {
    world_.Step();
    for (auto next = network_.coordinators.begin(); next != network_.coordinators.end();) {
      CoordinatorProcess& process = *(next++)->second;
      if (process.alive && process.lead != nullptr) CheckLead(process);
      if (process.alive || !world_.OneIn(40)) continue;
      clients_.Disconnect(&process);
      const bool had_disk = process.directory != nullptr;
      network_.coordinators.erase(std::string(process.address));
      if (had_disk && world_.Strikes("power cut", 2)) {
        data_disk_.CutPower(world_);
        network_.store_disk.CutPower(world_);
      }
      has_lead_with_disk_ = has_lead_with_disk_ && !had_disk;
    }
    if (network_.coordinators.size() < kCoordinators) StartCoordinator();
  }

  // A lead does not step down when it loses its lease, so only the fence keeps it harmless.
  void CheckLead(CoordinatorProcess& process) {
    const absl::Status health = process.lead->log->health();
    if (health.ok()) return;
    if (!database_ || absl::IsDataLoss(health)) {
      return world_.Fail(absl::StrCat("the coordinator stops: ", health.message()));
    }
    if (!world_.OneIn(60)) return;
    process.seen = SyncedMarkOf(*process.lead->log);
    process.election->Resign(process.epoch);
    clients_.Disconnect(&process);
    process.lead.reset();
  }

  absl::Status BeforeDiskCall(CoordinatorProcess& process) {
    // The log's own thread would collect garbage while another waits for the disk.
    if (process.alive && process.lead != nullptr && world_.OneIn(3)) {
      process.lead->log->objects().Collect().IgnoreError();
    }
    if (process.alive && world_.Strikes("coordinator killed in a sync", 200)) process.alive = false;
    return process.alive ? absl::OkStatus() : absl::UnavailableError("the process is dead");
  }

  std::unique_ptr<Loop> StartLoop(CoordinatorProcess& process, std::function<bool()> step) {
    return world_.Start([&process, step = std::move(step)] {
      if (process.is_running()) step();
    });
  }

  // Without a shared database, one leads from its data directory and the others have joined it.
  void StartCoordinator() {
    const std::string address = absl::StrCat("coordinator-", ++started_, ".invalid:1");
    CoordinatorProcess& process =
        *(network_.coordinators[address] = std::make_unique<CoordinatorProcess>(world_, address));
    process.store = ConnectToStore(network_, process.alive);
    if (database_) {
      process.election.emplace(
          Election::Options{database_->ConnectorOf(process), address, absl::Seconds(2), &world_});
      process.loops.push_back(StartLoop(process, [&process] {
        process.election->Step();
        return false;
      }));
      process.loops.push_back(StartLoop(process, [this, &process] {
        const Election::Term term = process.election->term();
        if (term.is_ours && process.lead == nullptr) TakeLead(process, term.epoch);
        if (term.is_ours && process.lead != nullptr && term.epoch > process.epoch) {
          process.lead->log->Fail(absl::UnavailableError("its term is over")).IgnoreError();
        }
        return false;
      }));
    } else if (!std::exchange(has_lead_with_disk_, true)) {
      process.directory = data_disk_.Mount(
          [&process] { return process.alive ? absl::OkStatus() : absl::UnavailableError("dead"); },
          [this, &process] { return BeforeDiskCall(process); });
      TakeLead(process, /*epoch=*/0);
      process.alive = process.alive && process.lead != nullptr;
    }
  }

  void TakeLead(CoordinatorProcess& process, uint64_t epoch) {
    CoordinatorEnvironment environment = {
        .connect = std::bind_front(ConnectToWorker, std::ref(network_), std::cref(process)),
        .directory = process.directory.get(),
        .store = process.store.get(),
        .clock = &world_,
        .start_loop =
            [this, &process](LoopWork work) { return StartLoop(process, std::move(work.step)); },
        .answer_threads = 0};
    if (database_)
      environment.shared = {database_->ConnectorOf(process), epoch, nullptr, process.seen};
    auto opened = Coordinator::Open(options_, environment);
    if (opened.ok()) {
      process.lead = *std::move(opened);
      process.epoch = epoch;
      const auto leads = [](const auto& one) {
        return one.second->alive && one.second->lead != nullptr &&
               one.second->lead->log->health().ok();
      };
      if (std::ranges::count_if(network_.coordinators, leads) > 1) {
        world_.Strikes("lead deposed unawares", 1);
      }
      return;
    }
    if (database_) process.election->Resign(epoch, absl::Seconds(1));
    if (process.alive && !absl::IsUnavailable(opened.status()) &&
        !absl::IsAborted(opened.status())) {
      world_.Fail(absl::StrCat("the coordinator does not start: ", opened.status().message()));
    }
  }

  void StartWorker() {
    const auto worker = std::make_shared<WorkerProcess>();
    worker->address = absl::StrCat("worker-", ++started_, ".invalid:1");
    worker->backend = cpu::OpenBackend({.memory_bytes = budget_, .threads = 1});
    worker->coordinator = ConnectFromWorker(network_, *worker);
    worker->slices = ConnectToFollowers(network_, *worker);
    worker->store = ConnectToStore(network_, worker->alive);
    worker_pb::Profile profile;
    profile.set_address(worker->address);
    profile.set_device("cpu");
    profile.set_memory_budget(budget_);
    WorkerNode& node = worker->node.emplace(
        WorkerNode::Parts{*worker->backend, *worker->coordinator, *worker->slices,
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
    if (CoordinatorProcess* one =
            world_.OneIn(2) ? network_.AnyLead() : network_.AnyCoordinator()) {
      if (world_.Strikes("coordinator killed", 50)) one->alive = false;
      if (world_.Strikes("coordinator frozen", database_ ? 20 : 100)) {
        one->frozen_until = world_.Now() + absl::Milliseconds(world_.Below(6000));
      }
    }
    if (database_ && world_.Strikes("database restarted", 150)) {
      database_->Restart(absl::Milliseconds(world_.Below(3000)));
    }
    if (network_.workers.empty()) return;
    const auto chosen = static_cast<ptrdiff_t>(world_.Below(network_.workers.size()));
    WorkerProcess& worker = *std::next(network_.workers.begin(), chosen)->second;
    if (world_.Strikes("worker killed", 40)) {
      EndWorker(worker);
    } else if (world_.Strikes("worker stopped", 80)) {
      worker.leaving = true;
    } else if (world_.Strikes("worker cut off", 50)) {
      worker.cut_off_until =
          world_.Now() + absl::Milliseconds(world_.Below(world_.OneIn(3) ? 30'000 : 8000));
    }
  }

  World world_;
  SimulatedDisk data_disk_;
  std::optional<SharedDatabase> database_;
  bool has_lead_with_disk_ = false;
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
