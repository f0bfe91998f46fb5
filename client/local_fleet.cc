#include "client/local_fleet.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <utility>

#include "core/status.h"
#include "kernels/device.h"
#include "kernels/host.h"
#include "proto/data_dir.h"
#include "proto/host_port.h"

namespace binfleet {
namespace {

constexpr int kMaxWorkers = 256;

// Leaving out a worker that has cells would make every read of its books wait.
int CountWorkers(const LocalFleetOptions& options) {
  if (options.data_dir.empty()) return options.workers;
  std::error_code ignored;  // The daemons say what is wrong with the directory.
  int count = kMaxWorkers;
  while (count > options.workers &&
         !std::filesystem::exists(options.data_dir + "/" + WorkerFolder(count), ignored)) {
    --count;
  }
  return count;
}

absl::StatusOr<std::vector<Device>> AssignDevices(const LocalFleetOptions& options) {
  if (options.workers < 1 || options.workers > kMaxWorkers) {
    return Invalid("a local fleet has 1 to ", kMaxWorkers, " workers, not ", options.workers);
  }
  BF_ASSIGN_OR_RETURN(const Device device, Device::Parse(options.device));
  std::vector<Device> devices(CountWorkers(options), device);
  if (!device.cuda) return devices;
  const int gpus = CountGpus();
  if (device.ordinal >= gpus) {
    return absl::FailedPreconditionError(
        absl::StrCat("there is no device ", device.name(), ": binfleet sees ", gpus, " GPUs here"));
  }
  if (options.device != device.name()) {
    for (int i = 0; i < std::ssize(devices); ++i) devices[i].ordinal = i % gpus;
  }
  return devices;
}

std::vector<std::string> Command(const LocalFleetOptions& options, const char* role,
                                 const std::string& folder) {
  std::string daemon = options.daemon;
  if (daemon.empty()) {
    std::error_code ignored;  // Then running it fails, and says so.
    daemon = std::filesystem::read_symlink("/proc/self/exe", ignored).replace_filename("binfleetd");
  }
  std::vector<std::string> command = {
      daemon, role, "--log-level", options.log_level, "--parent", absl::StrCat(getpid())};
  command.push_back(options.data_dir.empty() ? "--in-memory"
                                             : "--data-dir=" + options.data_dir + "/" + folder);
  if (!options.credentials.empty()) command.push_back("--credentials=" + options.credentials);
  if (options.insecure) command.emplace_back("--insecure");
  return command;
}

// `earlier` workers have started on the device, of `sharing` in all.
absl::StatusOr<std::unique_ptr<Process>> StartWorker(const LocalFleetOptions& options,
                                                     const std::string& coordinator, Device device,
                                                     int number, int earlier, int sharing) {
  std::vector<std::string> command = Command(options, "worker", WorkerFolder(number));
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
  BF_ASSIGN_OR_RETURN(const std::vector<Device> devices, AssignDevices(options));
  std::unique_ptr<LocalFleet> fleet(new LocalFleet);
  std::vector<std::string> command = Command(options, "coordinator", kCoordinatorFolder);
  command.insert(command.end(), {"--listen", options.listen});
  command.insert(command.end(), options.coordinator_flags.begin(), options.coordinator_flags.end());
  BF_ASSIGN_OR_RETURN(fleet->coordinator_, Process::Start(std::move(command)));
  absl::StatusOr<std::string> address = fleet->coordinator_->AwaitReady();
  if (!address.ok()) return Annotate(address.status(), "the coordinator on ", options.listen);
  fleet->address_ = *std::move(address);

  // One after another, so that their ids follow their order and each sees what memory is left.
  for (auto device = devices.begin(); device != devices.end(); ++device) {
    const auto count = [&](auto end) {
      return static_cast<int>(
          std::ranges::count(devices.begin(), end, device->ordinal, &Device::ordinal));
    };
    BF_ASSIGN_OR_RETURN(
        std::unique_ptr<Process> worker,
        StartWorker(options, fleet->address_, *device, static_cast<int>(fleet->workers_.size()) + 1,
                    count(device), count(devices.end())));
    BF_RETURN_IF_ERROR(Annotate(worker->AwaitReady().status(), "a worker on ", device->name()));
    fleet->workers_.push_back(std::move(worker));
  }
  return fleet;
}

LocalFleet::~LocalFleet() {
  // The coordinator goes first, or it would report every book as damaged.
  coordinator_.reset();
  for (const std::unique_ptr<Process>& worker : workers_) worker->Signal(SIGTERM);
}

absl::Status LocalFleet::CheckRunning() {
  if (!coordinator_->Running()) return absl::UnavailableError("the coordinator has ended");
  if (std::ranges::none_of(workers_, &Process::Running)) {
    return absl::UnavailableError("all workers have ended");
  }
  return absl::OkStatus();
}

}  // namespace binfleet
