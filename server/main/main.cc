// binfleetd: the coordinator and the worker.
#include <malloc.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <iterator>
#include <memory>
#include <span>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "absl/synchronization/mutex.h"
#include "core/size.h"
#include "core/version.h"
#include "kernels/device/device.h"
#include "rpc/host_port.h"
#include "server/main/logging.h"
#include "server/main/run_coordinator.h"
#include "server/main/run_move.h"
#include "server/main/run_worker.h"
#include "server/storage/postgres_url.h"
#include "spdlog/spdlog.h"

namespace binfleet {
namespace {

struct DaemonOptions {
  LogOptions log;
  pid_t parent = 0;
};

// CLI11 would take a byte order mark for the start of a key, and an unquoted 2 GiB for a list.
class FlagsFile final : public CLI::ConfigTOML {
 public:
  std::vector<CLI::ConfigItem> from_config(std::istream& file) const override {
    const std::string text(std::istreambuf_iterator<char>(file), {});
    std::istringstream clean(std::string(absl::StripPrefix(text, "\xEF\xBB\xBF")));
    std::vector<CLI::ConfigItem> items = CLI::ConfigTOML::from_config(clean);
    for (CLI::ConfigItem& item : items) {
      if (item.inputs.size() > 1) item.inputs = {absl::StrJoin(item.inputs, " ")};
    }
    return items;
  }
};

// NaN passes CLI11's checks of a range.
std::string RefuseNan(const std::string& text) {
  return std::isnan(std::strtod(text.c_str(), nullptr)) ? text + " is not a number" : "";
}

// CLI::PositiveNumber would print all 309 digits of its upper limit.
std::string RequirePositive(const std::string& text) {
  return std::strtod(text.c_str(), nullptr) > 0 ? "" : text + " is not a positive number";
}

void AddSize(CLI::App& command, const std::string& name, uint64_t& bytes, const std::string& help) {
  const auto parse = [name, &bytes](const std::string& text) {
    const absl::StatusOr<uint64_t> size = ParseSize(text);
    if (!size.ok()) throw CLI::ValidationError(name, std::string(size.status().message()));
    if (*size == 0) throw CLI::ValidationError(name, "'" + text + "' is not a positive size");
    bytes = *size;
  };
  command.add_option_function<std::string>(name, parse, help)->option_text("SIZE");
}

void AddSeconds(CLI::App& command, const std::string& name, double& seconds,
                const std::string& help) {
  command.add_option(name, seconds, help)
      ->check(RequirePositive)
      ->option_text(absl::StrCat("SECONDS=", seconds));
}

void AddConfigFlag(CLI::App& command) {
  command.set_config("--config", "", "Flags as TOML, such as: log-level = \"debug\"")
      ->option_text("FILE");
  command.config_formatter(std::make_shared<FlagsFile>());
  command.allow_config_extras(CLI::config_extras_mode::error);
}

void AddCommonFlags(CLI::App& command, ServingOptions& serving, DaemonOptions& options) {
  command.add_option("--listen", serving.listen, "Where to serve; port 0 picks one")
      ->option_text("HOST:PORT=" + serving.listen);
  command
      .add_option("--credentials", serving.credentials,
                  "Use TLS and tokens, from the folder that `binfleet secure` made")
      ->option_text("DIR");
  command.add_flag("--insecure", serving.insecure,
                   "Without --credentials, serve every user, and also beyond loopback");
  command
      .add_option("--idle-timeout", serving.idle_timeout_seconds,
                  "Close a connection that has had no call for this long")
      ->check(CLI::Range(1.0, 1e6))
      ->check(RefuseNan)
      ->option_text(absl::StrCat("SECONDS=", serving.idle_timeout_seconds));
  command.add_option("--log-level", options.log.level, "What to log to stderr")
      ->check(CLI::IsMember({"debug", "info", "warning", "error"}))
      ->capture_default_str();
  command.add_option("--log-format", options.log.format, "json is one object a line")
      ->check(CLI::IsMember({"text", "json"}))
      ->capture_default_str();
  command.add_option("--parent", options.parent, "Stop when this parent process ends")
      ->option_text("PID");
}

void AddCoordinatorFlags(CLI::App& command, CoordinatorOptions& options) {
  command
      .add_option("--data-dir", options.serving.data_dir,
                  "Where to keep the log (default: a folder in ./binfleet-data)")
      ->option_text("DIR");
  command
      .add_option("--store", options.store,
                  "Where to keep checkpoints and large tasks (default: in the data directory)")
      ->option_text("FOLDER|s3://BUCKET/PREFIX");
  command
      .add_option("--database", options.database,
                  "Keep the log in PostgreSQL, so that any coordinator that has it can lead")
      ->option_text("postgresql://...");
  command.add_option("--join", options.join, "Follow this lead, which has a data directory")
      ->option_text("HOST:PORT");
  command
      .add_option("--advertise", options.advertise,
                  "Where other daemons find this coordinator; port 0 is the one it listens on")
      ->option_text("HOST:PORT");
  command
      .add_option("--lease", options.lease_seconds,
                  "With --database: take the lead from one that has been silent this long")
      ->check(CLI::Range(0.5, 3600.0))
      ->check(RefuseNan)
      ->option_text(absl::StrCat("SECONDS=", options.lease_seconds));
  command
      .add_option("--keep-garbage", options.keep_garbage_seconds,
                  "Keep released objects this long, so that a backup of the log can be restored")
      ->check(CLI::Range(0.0, 1e9))
      ->check(RefuseNan)
      ->option_text(absl::StrCat("SECONDS=", options.keep_garbage_seconds));
  command
      .add_option_function<uint64_t>(
          "--accept-loss-until",
          [&options](uint64_t position) { options.accept_loss_until = position; },
          "Start from an old log, without the tasks up to the position that its refusal named")
      ->option_text("POSITION");
  command.add_flag("--in-memory", options.serving.in_memory,
                   "Keep nothing: books end with the process");
  command
      .add_option("--http-listen", options.http_listen,
                  "Serve /metrics and a read-only page here; port 0 picks one (default: off)")
      ->option_text("HOST:PORT");
  AddSize(command, "--staging-limit", options.staging_limit,
          "Memory for open tasks, and the most that one may take (default 8GiB)");
  AddSize(command, "--backlog-limit", options.backlog_limit,
          "The most memory for tasks that workers have yet to apply (default 2GiB)");
  AddSize(command, "--read-memory", options.read_memory,
          "Large reads wait while others hold this much (default 256MiB)");
  AddSize(command, "--spill-limit", options.spill_limit,
          "Disk for tasks that do not fit in memory, and for slow readers (default 64GiB)");
  command
      .add_option("--spill-dir", options.spill_dir,
                  "Where that is (default: the data directory, or else TMPDIR)")
      ->option_text("DIR");
  AddSize(command, "--journal-limit", options.journal_limit,
          "Fills wait while the log has this much that is not in checkpoints (default 16GiB)");
  AddSeconds(command, "--checkpoint-interval", options.checkpoint_interval_seconds,
             "Workers save a shard at the latest this long after it has changed");
  command.add_option("--stream-limit", options.stream_limit, "Clients' calls that may be open")
      ->check(CLI::Range(1, 1 << 20))
      ->capture_default_str();
  AddSeconds(command, "--worker-timeout", options.worker_timeout_seconds,
             "Calls wait this long for a worker that is away, whose shards move after half of it; "
             "with --in-memory, one on another host is then given up");
  AddSeconds(command, "--task-timeout", options.task_timeout_seconds,
             "Abandon a task whose client sends nothing for this long");
  AddSeconds(command, "--read-timeout", options.read_timeout_seconds,
             "End any other call whose client stalls for this long");
}

void AddWorkerFlags(CLI::App& command, WorkerOptions& options) {
  command.add_option("--coordinator", options.coordinator, "The fleet to join")
      ->required()
      ->option_text("HOST:PORT[,...]");
  command
      .add_option("--advertise", options.advertise,
                  "Where the coordinator finds this worker; port 0 is the one it listens on")
      ->option_text("HOST:PORT");
  command
      .add_option(
          "--store", options.store,
          "The coordinator's store, if this host has it too (default: go through the coordinator)")
      ->option_text("FOLDER|s3://BUCKET/PREFIX");
  command
      .add_option("--data-dir", options.serving.data_dir,
                  "This worker's directory from release 0.1.0, to import its cells from")
      ->option_text("DIR");
  command.add_option("--device", options.device, "auto, cpu or cuda:N")->capture_default_str();
  AddSize(command, "--memory", options.backend.memory_bytes, "Memory for cells, such as 60GiB");
  command
      .add_option("--memory-share", options.backend.memory_share,
                  "Without --memory: the share of the GPU's free memory, or of the host's memory")
      ->check(CLI::Range(1e-6, 1.0))
      ->check(RefuseNan)
      ->capture_default_str();
  command.add_option("--threads", options.backend.threads, "For a CPU worker (default: all cores)")
      ->check(CLI::Range(1, 4096));
}

void AddMoveFlags(CLI::App& command, MoveOptions& options) {
  command.add_option("--data-dir", options.data_dir, "The stopped fleet's, or its coordinator's")
      ->required()
      ->option_text("DIR");
  command.add_option("--from-store", options.from_store, "Its --store, if it had one")
      ->option_text("FOLDER|s3://BUCKET/PREFIX");
  command.add_option("--database", options.database, "An empty database, for its log")
      ->required()
      ->option_text("postgresql://...");
  command.add_option("--store", options.store, "For its checkpoints and large tasks")
      ->required()
      ->option_text("FOLDER|s3://BUCKET/PREFIX");
}

// CLI11's own checks would also refuse BINFLEET_IN_MEMORY=false.
void CheckWhereBooksAre(const CoordinatorOptions& options) {
  std::vector<std::string> places;
  if (options.serving.in_memory) places.emplace_back("--in-memory");
  if (!options.serving.data_dir.empty()) places.emplace_back("--data-dir");
  if (!options.database.empty()) places.emplace_back("--database");
  if (!options.join.empty()) places.emplace_back("--join");
  if (places.size() > 1) throw CLI::ExcludesError(places[0], places[1]);
  if (options.serving.in_memory && !options.store.empty()) {
    throw CLI::ExcludesError("--in-memory", "--store");
  }
  if (options.store.empty() && !(options.database + options.join).empty()) {
    throw CLI::RequiresError(places[0], "--store");
  }
}

// Every user of the host can read a command line. CLI11 would also quote a misplaced argument.
void RefusePasswords(std::span<char*> arguments) {
  for (const std::string argument : arguments) {
    const std::string value =
        argument.substr(argument.starts_with("--") ? argument.find('=') + 1 : 0);
    const absl::StatusOr<PostgresUrl> url = PostgresUrl::Parse(value);
    if (!url.ok() && value.starts_with("postgres") && absl::StrContains(value, "://")) {
      throw CLI::ValidationError(std::string(url.status().message()));
    }
    if (!url.ok() || !url->has_password) continue;
    throw CLI::ValidationError(
        "--database",
        "the process list shows its password; give that in PGPASSWORD or ~/.pgpass, "
        "or the whole URL in BINFLEET_DATABASE or --config");
  }
}

// Puts the flags that the environment sets before `given`, which is in CLI11's reversed order. Its
// own envname would rank them below the file, and in some versions passes over a wrong value.
std::vector<std::string> WithEnvironment(const CLI::App& command, std::vector<std::string> given) {
  for (const CLI::Option* option : command.get_options()) {
    if (option == command.get_help_ptr()) continue;
    for (const std::string& flag : option->get_lnames()) {
      const std::string variable =
          "BINFLEET_" + absl::StrReplaceAll(absl::AsciiStrToUpper(flag), {{"-", "_"}});
      const char* value = std::getenv(variable.c_str());
      if (value != nullptr && *value != '\0') given.push_back(absl::StrCat("--", flag, "=", value));
    }
  }
  return given;
}

// NCCL would listen on the host's network, and answer any user on its port for diagnostics. Call
// this before any thread starts.
void KeepNcclOnLoopback(const WorkerOptions& options) {
  const std::string& address =
      options.advertise.empty() ? options.serving.listen : options.advertise;
  if (!HostPort::Parse(address).value_or(HostPort()).loopback()) return;
  setenv("NCCL_SOCKET_IFNAME", "=lo", /*replace=*/0);
  setenv("NCCL_IB_DISABLE", "1", /*replace=*/0);
  setenv("NCCL_RAS_ENABLE", "0", /*replace=*/0);
}

// By default, malloc gives each batch's memory back to the system, and faults it in again.
void TuneMalloc(bool for_coordinator) {
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  if (!for_coordinator) {
    mallopt(M_TRIM_THRESHOLD, 32 << 20);
    return;
  }
  // Each arena keeps what it has once needed, and a coordinator's batches visit all.
  mallopt(M_TRIM_THRESHOLD, 4 << 20);
  mallopt(M_ARENA_MAX, std::max(4, static_cast<int>(std::thread::hardware_concurrency()) * 3 / 8));
}

// Prints the help or the error. The status is that of `binfleet`, and not one of CLI11's many.
int Exit(const CLI::App& app, const CLI::ParseError& error) {
  constexpr int kBadUsage = 2;
  return app.exit(error) == 0 ? EXIT_SUCCESS : kBadUsage;
}

int Main(int argc, char** argv) {
  CLI::App app("The servers of a binfleet. `binfleet up` starts them for you.", "binfleetd");
  app.set_version_flag("--version", std::string("binfleetd ") + kVersion);
  app.require_subcommand(1);
  app.add_subcommand("coordinator", "Take fills and reads, and keep the ledgers");
  app.add_subcommand("worker", "Hold cells on one device");
  app.add_subcommand("move", "Move a stopped fleet's books to PostgreSQL and another store");
  try {
    RefusePasswords({argv, argv + argc});
    app.parse(std::min(argc, 2), argv);
  } catch (const CLI::ParseError& error) {
    return Exit(app, error);
  }
  const CLI::App& chosen = *app.get_subcommands().front();
  const std::string& role = chosen.get_name();

  // A parser of its own, since CLI11 2.1 reads no file for a subcommand.
  CLI::App command(chosen.get_description(), "binfleetd " + role);
  command.option_defaults()->take_last();
  command.footer("Each flag can also come from the environment: BINFLEET_LOG_LEVEL, and so on.");
  DaemonOptions daemon;
  CoordinatorOptions coordinator;
  WorkerOptions worker;
  MoveOptions move;
  AddConfigFlag(command);
  if (role == "move") {
    AddMoveFlags(command, move);
  } else if (role == "worker") {
    AddCommonFlags(command, worker.serving, daemon);
    AddWorkerFlags(command, worker);
  } else {
    AddCommonFlags(command, coordinator.serving, daemon);
    AddCoordinatorFlags(command, coordinator);
  }
  try {
    command.parse(WithEnvironment(
        command, {std::reverse_iterator(argv + argc), std::reverse_iterator(argv + 2)}));
    CheckWhereBooksAre(coordinator);
  } catch (const CLI::ParseError& error) {
    return Exit(command, error);
  }

  LoadKernelsEagerly();
  if (role == "worker") KeepNcclOnLoopback(worker);
  StartLogging(role, daemon.log);
  // The system's Abseil is built with this on, and then walks a graph at every lock.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  TuneMalloc(/*for_coordinator=*/role == "coordinator");
  const absl::Status status = [&] {
    if (role == "move") return RunMove(move);
    Lifetime lifetime(daemon.parent);
    return role == "worker" ? RunWorker(worker, lifetime) : RunCoordinator(coordinator, lifetime);
  }();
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
