#include "client/launch/local_fleet.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <iostream>
#include <span>
#include <utility>

#include "core/status.h"
#include "kernels/device/device.h"
#include "kernels/host.h"
#include "rpc/data_dir.h"
#include "rpc/host_port.h"

namespace binfleet {
namespace {

constexpr int kMaxWorkers = 256;

bool HasFormat1Worker(const LocalFleetOptions& options, int number) {
  std::error_code ignored;  // The daemons say what is wrong with the directory.
  return !options.data_dir.empty() &&
         std::filesystem::exists(options.data_dir + "/" + WorkerFolder(number) + "/identity",
                                 ignored);
}

// Leaving out a worker whose cells have yet to be imported would make every read of its books wait.
int CountWorkers(const LocalFleetOptions& options) {
  int count = kMaxWorkers;
  while (count > options.workers && !HasFormat1Worker(options, count)) --count;
  return count;
}

void ReportPassedOver(const absl::Status& reason) {
  std::cerr << "binfleet: the device 'auto' passes over a GPU: " << reason.message() << '\n';
}

// The GPUs that workers take in turn. None means the CPU.
absl::StatusOr<std::vector<Device>> ListGpus(const std::string& name) {
  BF_ASSIGN_OR_RETURN(const Device device, Device::Parse(name));
  std::vector<Device> gpus;
  if (name == "cpu") return gpus;
  const absl::StatusOr<int> count = FindGpus();
  if (name == "auto") {
    if (!count.ok() && !absl::IsNotFound(count.status())) ReportPassedOver(count.status());
  } else if (device.ordinal >= count.value_or(0)) {
    return absl::FailedPreconditionError(
        absl::StrCat("there is no device ", device.name(), ": binfleet sees ", count.value_or(0),
                     " GPUs here", count.ok() ? "" : "; ", count.status().message()));
  }
  if (name.starts_with("cuda:")) return std::vector{device};
  for (int i = 0; i < count.value_or(0); ++i) gpus.push_back({.cuda = true, .ordinal = i});
  return gpus;
}

// Assigns devices to the workers from number `first` on.
void AssignDevices(std::span<const Device> gpus, size_t first, std::span<Device> devices) {
  for (size_t i = first; i < devices.size(); ++i) {
    devices[i] = gpus.empty() ? Device() : gpus[i % gpus.size()];
  }
}

std::vector<std::string> Command(const LocalFleetOptions& options, const char* role) {
  std::string daemon = options.daemon;
  if (daemon.empty()) {
    std::error_code ignored;  // Then running it fails, and says so.
    daemon = std::filesystem::read_symlink("/proc/self/exe", ignored).replace_filename("binfleetd");
  }
  std::vector<std::string> command = {
      daemon, role, "--log-level", options.log_level, "--parent", absl::StrCat(getpid())};
  if (!options.credentials.empty()) command.push_back("--credentials=" + options.credentials);
  if (!options.store.empty()) command.push_back("--store=" + options.store);
  if (options.insecure) command.emplace_back("--insecure");
  return command;
}

// `earlier` workers have started on the device, of `sharing` in all.
absl::StatusOr<std::unique_ptr<Process>> StartWorker(const LocalFleetOptions& options,
                                                     const std::string& coordinator, Device device,
                                                     int number, int earlier, int sharing) {
  std::vector<std::string> command = Command(options, "worker");
  if (!options.data_dir.empty() && options.store.empty()) {
    command.push_back(
        absl::StrCat("--store=", options.data_dir, "/", kCoordinatorFolder, "/", kStoreFolder));
  }
  if (HasFormat1Worker(options, number)) {
    command.push_back(absl::StrCat("--data-dir=", options.data_dir, "/", WorkerFolder(number)));
  }
  command.insert(command.end(), {"--coordinator", coordinator, "--device", device.name()});
  if (options.memory_bytes != 0) {
    command.insert(command.end(), {"--memory", absl::StrCat(options.memory_bytes)});
  } else {
    // On a GPU the share is of what the earlier workers have left.
    const double share = options.memory_share / sharing;
    command.insert(
        command.end(),
        {"--memory-share", absl::StrCat(device.cuda ? share / (1 - earlier * share) : share)});
  }
  if (!device.cuda) {
    command.insert(command.end(), {"--threads", absl::StrCat(std::max(CountCores() / sharing, 1))});
    return Process::Start(std::move(command));
  }
  std::vector<std::string> environment;
  // NCCL refuses two ranks on one GPU unless it takes them for different hosts.
  if (earlier > 0) environment.push_back(absl::StrCat("NCCL_HOSTID=binfleet-", earlier));
  return Process::Start(std::move(command), std::move(environment));
}

}  // namespace

absl::StatusOr<std::unique_ptr<LocalFleet>> LocalFleet::Start(const LocalFleetOptions& options) {
  BF_RETURN_IF_ERROR(HostPort::Parse(options.listen).status());
  if (options.workers < 1 || options.workers > kMaxWorkers) {
    return Invalid("a local fleet has 1 to ", kMaxWorkers, " workers, not ", options.workers);
  }
  BF_ASSIGN_OR_RETURN(std::vector<Device> gpus, ListGpus(options.device));
  std::unique_ptr<LocalFleet> fleet(new LocalFleet);
  std::vector<std::string> command = Command(options, "coordinator");
  fleet->durable_ = !options.data_dir.empty();
  command.push_back(fleet->durable_
                        ? absl::StrCat("--data-dir=", options.data_dir, "/", kCoordinatorFolder)
                        : "--in-memory");
  command.insert(command.end(), {"--listen", options.listen});
  command.insert(command.end(), options.coordinator_flags.begin(), options.coordinator_flags.end());
  BF_ASSIGN_OR_RETURN(fleet->coordinator_, Process::Start(std::move(command)));
  absl::StatusOr<std::string> address = fleet->coordinator_->AwaitReady();
  if (!address.ok()) return Annotate(address.status(), "the coordinator on ", options.listen);
  fleet->address_ = *std::move(address);

  BF_RETURN_IF_ERROR(fleet->StartWorkers(options, std::move(gpus)));
  return fleet;
}

// One after another, so that their ids follow their order and each sees what memory is left.
absl::Status LocalFleet::StartWorkers(const LocalFleetOptions& options, std::vector<Device> gpus) {
  std::vector<Device> devices(CountWorkers(options));
  AssignDevices(gpus, 0, devices);
  while (workers_.size() < devices.size()) {
    const int index = static_cast<int>(workers_.size());
    const Device device = devices[index];
    const auto count = [&](auto end) {
      return static_cast<int>(std::count(devices.begin(), end, device));
    };
    BF_ASSIGN_OR_RETURN(std::unique_ptr<Process> worker,
                        StartWorker(options, address_, device, index + 1,
                                    count(devices.begin() + index), count(devices.end())));
    const absl::Status ready = worker->AwaitReady().status();
    if (ready.ok()) {
      workers_.push_back(std::move(worker));
    } else if (!device.cuda || !absl::IsUnavailable(ready)) {
      return Annotate(ready, "a worker on ", device.name());
    } else if (options.device != "auto") {
      return absl::FailedPreconditionError(
          absl::StrCat(ready.message(), "; the device 'cpu' needs no GPU"));
    } else {
      ReportPassedOver(ready);
      std::erase(gpus, device);
      AssignDevices(gpus, index, devices);
    }
  }
  return absl::OkStatus();
}

LocalFleet::~LocalFleet() {
  // In memory it would report every book as damaged. Otherwise the workers need it, to save theirs.
  if (!durable_) coordinator_.reset();
  for (const std::unique_ptr<Process>& worker : workers_) worker->Signal(SIGTERM);
  workers_.clear();
}

absl::Status LocalFleet::CheckRunning() {
  if (!coordinator_->Running()) return absl::UnavailableError("the coordinator has ended");
  if (std::ranges::none_of(workers_, &Process::Running)) {
    return absl::UnavailableError("all workers have ended");
  }
  return absl::OkStatus();
}

}  // namespace binfleet
