// binfleetd: the coordinator and the worker.
#include <cstdlib>
#include <exception>
#include <iostream>
#include <string>

#include "CLI/CLI.hpp"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "server/coordinator/run_coordinator.h"
#include "server/worker/run_worker.h"
#include "spdlog/sinks/stdout_color_sinks.h"
#include "spdlog/spdlog.h"

namespace binfleet {
namespace {

struct DaemonOptions {
  std::string log_level = "info";
  pid_t parent = 0;
};

void AddSize(CLI::App& command, const std::string& name, uint64_t& bytes, const std::string& help) {
  command.add_option(name, bytes, help)
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true))
      ->check(CLI::PositiveNumber)
      ->option_text("SIZE");
}

void AddSeconds(CLI::App& command, const std::string& name, double& seconds,
                const std::string& help) {
  command.add_option(name, seconds, help)
      ->check(CLI::PositiveNumber)
      ->option_text(absl::StrCat("SECONDS=", seconds));
}

CLI::App& AddRole(CLI::App& app, const std::string& name, const std::string& help,
                  std::string& listen, DaemonOptions& options) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.add_option("--listen", listen, "Where to serve; port 0 picks one")
      ->option_text("HOST:PORT=" + listen);
  command.add_option("--log-level", options.log_level, "What to log to stderr")
      ->check(CLI::IsMember({"debug", "info", "warning", "error"}))
      ->capture_default_str();
  command.add_option("--parent", options.parent, "Stop when this parent process ends")
      ->option_text("PID");
  return command;
}

void AddCoordinatorFlags(CLI::App& command, CoordinatorOptions& options) {
  AddSize(command, "--staging-limit", options.staging_limit,
          "Memory for open tasks, all together (default 8GiB)");
  AddSize(command, "--backlog-limit", options.backlog_limit,
          "Fills wait while workers are this far behind (default 2GiB)");
  AddSeconds(command, "--worker-timeout", options.worker_timeout_seconds,
             "Give a worker and its cells up after this much silence");
  AddSeconds(command, "--task-timeout", options.task_timeout_seconds,
             "Abandon a task whose client sends nothing for this long");
  AddSeconds(command, "--read-timeout", options.read_timeout_seconds,
             "End a read whose client takes nothing for this long");
}

void AddWorkerFlags(CLI::App& command, WorkerOptions& options) {
  command.add_option("--coordinator", options.coordinator, "The fleet to join")
      ->required()
      ->option_text("HOST:PORT");
  command
      .add_option("--advertise", options.advertise,
                  "Where the coordinator finds this worker; port 0 is the one it listens on")
      ->option_text("HOST:PORT");
  command.add_option("--device", options.device, "auto, cpu or cuda:N")->capture_default_str();
  AddSize(command, "--memory", options.backend.memory_bytes, "Memory for cells, such as 60GiB");
  command
      .add_option("--memory-share", options.backend.memory_share,
                  "Without --memory: the share of the GPU's free memory, or of the host's memory")
      ->check(CLI::Range(1e-6, 1.0))
      ->capture_default_str();
  command.add_option("--threads", options.backend.threads, "For a CPU worker (default: all cores)")
      ->check(CLI::Range(1, 4096));
}

int Main(int argc, char** argv) {
  CLI::App app("The servers of a binfleet. `binfleet up` starts them for you.", "binfleetd");
  app.set_version_flag("--version", std::string("binfleetd ") + kVersion);
  app.require_subcommand(1);
  DaemonOptions daemon;
  CoordinatorOptions coordinator;
  WorkerOptions worker;
  AddCoordinatorFlags(AddRole(app, "coordinator", "Take fills and reads, and keep the ledgers",
                              coordinator.listen, daemon),
                      coordinator);
  AddWorkerFlags(AddRole(app, "worker", "Hold cells on one device", worker.listen, daemon), worker);
  CLI11_PARSE(app, argc, argv);

  const std::string role = app.get_subcommands().front()->get_name();
  spdlog::set_default_logger(spdlog::stderr_color_mt(role));
  spdlog::set_level(spdlog::level::from_str(daemon.log_level));
  // The system's Abseil is built with this on, and then walks a graph at every lock.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  Lifetime lifetime(daemon.parent);
  const absl::Status status =
      role == "worker" ? RunWorker(worker, lifetime) : RunCoordinator(coordinator, lifetime);
  if (!status.ok()) spdlog::error("{}", std::string(status.message()));
  return status.ok() ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace
}  // namespace binfleet

int main(int argc, char** argv) {
  try {
    return binfleet::Main(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "binfleetd: " << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
