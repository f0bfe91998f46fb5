#ifndef BINFLEET_TESTS_DISK_MEMORY_FLEET_H_
#define BINFLEET_TESTS_DISK_MEMORY_FLEET_H_

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "absl/synchronization/notification.h"
#include "client/fleet.h"
#include "core/status.h"
#include "server/coordinator/daemon/coordinator_server.h"
#include "server/protocol/heartbeat.h"
#include "server/store/folder_store.h"
#include "server/worker/worker_server.h"
#include "tests/disk/memory_disks.h"

namespace binfleet {

// A coordinator and its workers in this process, on loopback. The first disk is its data directory,
// and the second its store.
class MemoryFleet {
 public:
  explicit MemoryFleet(std::vector<DiskState> disks) : disks_(std::move(disks)) {}

  ~MemoryFleet() {
    stop_.Notify();
    if (ticker_.joinable()) ticker_.join();
    client_.reset();
    // Each server waits a moment for the other side to hang up, so they stop side by side.
    std::vector<std::jthread> stopping;
    stopping.emplace_back([this] { coordinator_.reset(); });
    for (auto& worker : workers_) stopping.emplace_back([&worker] { worker.second.reset(); });
  }

  // An `eager` one makes a checkpoint of every change.
  absl::Status Start(bool eager = false, size_t workers = 2) {
    CoordinatorOptions options = {.serving = {.listen = "127.0.0.1:0"},
                                  .spill_dir = std::filesystem::temp_directory_path()};
    if (eager) options.checkpoint_interval_seconds = 0;
    if (eager) options.journal_limit = 16 << 10;
    BF_ASSIGN_OR_RETURN(coordinator_,
                        CoordinatorServer::Start(options, {.directory = &disks_.directory(0),
                                                           .store = store_.get(),
                                                           .store_errors = &store_errors_}));
    BF_ASSIGN_OR_RETURN(client_, Fleet::Connect(coordinator_->address(), {absl::ZeroDuration()}));
    for (size_t i = 1; i <= workers; ++i) BF_RETURN_IF_ERROR(StartWorker(i));
    ticker_ = std::thread([this] {
      while (!stop_.WaitForNotificationWithTimeout(kHeartbeatInterval)) Tick().IgnoreError();
    });
    return absl::OkStatus();
  }

  absl::Status StartWorker(size_t number) {
    const WorkerOptions options = {.coordinator = coordinator_->address(),
                                   .device = "cpu",
                                   .backend = {.memory_bytes = 16 << 20, .threads = 1}};
    BF_ASSIGN_OR_RETURN(auto worker, WorkerServer::Start(options, /*directory=*/nullptr));
    const CancelCheck wait = WaitAtMost(absl::Minutes(1), absl::InternalError("it cannot join"));
    while (!worker->joined()) {
      BF_RETURN_IF_ERROR(wait());
      BF_RETURN_IF_ERROR(worker->Tick());
    }
    const std::lock_guard lock(mutex_);
    workers_[number] = std::move(worker);
    return absl::OkStatus();
  }

  // As SIGTERM does. With `at_once` its shards are not saved first.
  absl::Status StopWorker(size_t number, bool at_once) {
    std::unique_lock lock(mutex_);
    const std::unique_ptr<WorkerServer> worker = std::move(workers_.extract(number).mapped());
    lock.unlock();
    const CancelCheck wait = WaitAtMost(absl::Minutes(1), absl::InternalError("it cannot leave"));
    while (worker->AskToLeave(at_once)) {
      BF_RETURN_IF_ERROR(wait());
      absl::SleepFor(kPollInterval / 5);
    }
    return absl::OkStatus();
  }

  // An error means that a process would exit.
  absl::Status Tick() {
    const std::lock_guard lock(mutex_);
    absl::Status status = coordinator_->Tick();
    for (const auto& [number, worker] : workers_) status.Update(worker->Tick());
    return status;
  }

  MemoryDisks& disks() { return disks_; }
  const Fleet& client() const { return *client_; }

 private:
  MemoryDisks disks_;
  StoreErrors store_errors_;
  const std::unique_ptr<ObjectStore> store_ = NewFolderStore(disks_.NewDirectory(1));
  std::unique_ptr<CoordinatorServer> coordinator_;
  std::optional<Fleet> client_;
  std::mutex mutex_;
  std::map<size_t, std::unique_ptr<WorkerServer>> workers_;
  absl::Notification stop_;
  std::thread ticker_;
};

}  // namespace binfleet

#endif  // BINFLEET_TESTS_DISK_MEMORY_FLEET_H_
