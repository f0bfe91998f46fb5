// Times the whole way from clients to cells, over gRPC on loopback, and checks the result. It
// starts one fleet, and prints a line of JSON for each case. service_bench.py makes the tables.
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <exception>
#include <filesystem>
#include <fstream>
#include <future>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "bench/service/senders.h"
#include "client/fleet.h"
#include "client/launch/local_fleet.h"
#include "core/status.h"

namespace binfleet::bench {
namespace {

namespace fs = std::filesystem;

struct Options {
  LocalFleetOptions fleet = {.workers = 4, .log_level = "warning"};
  int cpu_workers = 0;
  std::string cpu_memory = "1GB";
  int cpu_threads = 4;
};

struct Processes {
  std::vector<std::unique_ptr<Process>> cpu_workers;  // They outlast the coordinator.
  std::unique_ptr<LocalFleet> fleet;
  std::vector<pid_t> workers;
};

double CpuSeconds(const std::vector<pid_t>& processes) {
  double seconds = 0;
  for (const pid_t process : processes) {
    clockid_t clock = 0;
    timespec time = {};
    if (clock_getcpuclockid(process, &clock) == 0) clock_gettime(clock, &time);
    seconds += absl::ToDoubleSeconds(absl::DurationFromTimespec(time));
  }
  return seconds;
}

// `field` is a line of /proc/PID/status, such as "VmRSS:".
uint64_t MemoryOf(pid_t process, const std::string& field) {
  std::ifstream status(absl::StrCat("/proc/", process, "/status"));
  for (std::string word; status >> word && word != field;) {
  }
  uint64_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024;
}

std::string List(const std::vector<std::string>& items) {
  return absl::StrCat("[", absl::StrJoin(items, ", "), "]");
}

// Has all clients send at once. The clock stops when `finish` returns.
absl::StatusOr<std::string> RunPass(const Case& run, const std::vector<Sender>& senders, int pass,
                                    pid_t server, const std::vector<pid_t>& workers,
                                    const std::function<absl::Status()>& finish) {
  const auto send = [&](size_t client) -> absl::StatusOr<uint64_t> {
    uint64_t bytes = 0;
    for (int i = 0; i < run.repeat; ++i) {
      const std::string name = run.keyed(pass) ? absl::StrCat(pass, "/", client, "/", i) : "";
      BF_ASSIGN_OR_RETURN(const uint64_t sent, senders[client](name));
      bytes += sent;
    }
    return bytes;
  };
  const double client_cpu = CpuSeconds({getpid()});
  const double server_cpu = CpuSeconds({server});
  const double worker_cpu = CpuSeconds(workers);
  const absl::Time start = absl::Now();
  std::vector<std::future<absl::StatusOr<uint64_t>>> clients(senders.size());
  for (size_t i = 0; i < clients.size(); ++i) clients[i] = std::async(std::launch::async, send, i);
  uint64_t bytes = 0;
  for (auto& client : clients) {
    BF_ASSIGN_OR_RETURN(const uint64_t sent, client.get());
    bytes += sent;
  }
  const absl::Duration acknowledged = absl::Now() - start;
  BF_RETURN_IF_ERROR(finish());
  return absl::StrFormat(
      R"({"seconds": %g, "acknowledged": %g, "bytes": %d, "client_cpu": %g, "server_cpu": %g, )"
      R"("worker_cpu": %g, "keyed": %s})",
      absl::ToDoubleSeconds(absl::Now() - start), absl::ToDoubleSeconds(acknowledged), bytes,
      CpuSeconds({getpid()}) - client_cpu, CpuSeconds({server}) - server_cpu,
      CpuSeconds(workers) - worker_cpu, run.keyed(pass) ? "true" : "false");
}

absl::StatusOr<std::vector<Sender>> Connect(const Case& run, const std::vector<Input>& inputs,
                                            const std::string& address) {
  std::vector<Sender> senders;
  for (const Input& input : inputs) {
    BF_ASSIGN_OR_RETURN(senders.emplace_back(), run.client == "plain"
                                                    ? PlainSender(run, input, address)
                                                    : LibrarySender(run, input, address));
  }
  return senders;
}

absl::StatusOr<std::vector<std::string>> RunSink(const Case& run,
                                                 const std::vector<Input>& inputs) {
  std::vector<std::string> passes;
  if (run.client != "plain" || run.half_unkeyed) return passes;
  // The allocator's settings are the daemons'.
  BF_ASSIGN_OR_RETURN(
      const auto sink,
      Process::Start({fs::read_symlink("/proc/self/exe"), "--sink"},
                     {"MALLOC_MMAP_THRESHOLD_=16777216", "MALLOC_TRIM_THRESHOLD_=33554432"}));
  BF_ASSIGN_OR_RETURN(const std::string address, sink->AwaitReady());
  BF_ASSIGN_OR_RETURN(const std::vector<Sender> senders, Connect(run, inputs, address));
  for (int pass = 0; pass < run.passes; ++pass) {
    BF_ASSIGN_OR_RETURN(passes.emplace_back(),
                        RunPass(run, senders, pass, sink->pid(), {}, absl::OkStatus));
  }
  return passes;
}

// The members of a JSON object.
absl::StatusOr<std::string> Describe(const Processes& processes, const Fleet& fleet) {
  BF_ASSIGN_OR_RETURN(const std::vector<BookSummary> books, fleet.ListBooks());
  BF_ASSIGN_OR_RETURN(const FleetStatus status, fleet.GetStatus());
  std::vector<std::string> workers;
  for (const FleetStatus::Worker& worker : status.workers) {
    workers.push_back(absl::StrFormat(R"({"model": "%s", "bytes": %d, "host_bytes": %d})",
                                      worker.model, worker.memory_used,
                                      MemoryOf(processes.workers[workers.size()], "VmRSS:")));
  }
  return absl::StrFormat(
      R"("cells": %d, "workers": %s, "journal_bytes": %d, "checkpoint_bytes": %d, )"
      R"("coordinator_peak_bytes": %d, "nccl_merges": %d, "grpc_merges": %d)",
      books[0].histograms[0].cells, List(workers), status.journal_bytes, status.checkpoint_bytes,
      MemoryOf(processes.fleet->coordinator().pid(), "VmHWM:"), status.merges.nccl,
      status.merges.grpc);
}

absl::Status RunCase(const Options& options, const Processes& processes, const Case& run) {
  const std::vector<Input> inputs = Generate(run);
  BF_ASSIGN_OR_RETURN(const std::vector<std::string> sink, RunSink(run, inputs));
  double disk = 0;
  if (!options.fleet.data_dir.empty()) {
    BF_ASSIGN_OR_RETURN(disk, SyncedWriteRate(options.fleet.data_dir + "/plain"));
  }

  const std::string& address = processes.fleet->address();
  BF_ASSIGN_OR_RETURN(const Fleet fleet, Fleet::Connect(address));
  const Placement placement = run.sharded ? Placement::kSharded : Placement::kAuto;
  BF_ASSIGN_OR_RETURN(const Book book,
                      fleet.CreateBook(kBook, {{kHistogram, MakeSpec(run), placement}}));
  BF_ASSIGN_OR_RETURN(const std::vector<Sender> senders, Connect(run, inputs, address));
  const auto read = [&] { return book.Read({kHistogram, std::vector<size_t>()}).status(); };
  std::vector<std::string> passes;
  for (int pass = 0; pass < run.passes; ++pass) {
    BF_ASSIGN_OR_RETURN(
        passes.emplace_back(),
        RunPass(run, senders, pass, processes.fleet->coordinator().pid(), processes.workers, read));
  }
  BF_ASSIGN_OR_RETURN(const std::vector<double> projections, Check(run, inputs, book));
  BF_ASSIGN_OR_RETURN(const std::string facts, Describe(processes, fleet));
  const size_t inputs_sent = inputs.size() * run.repeat;
  std::cout << absl::StrFormat(
                   R"({"rows": %d, "tasks": %d, "passes": %s, "sink_passes": %s, "disk": %g, )"
                   R"("projections": [%s], %s})",
                   run.rows * inputs_sent, run.tasks() * inputs_sent, List(passes), List(sink),
                   disk, absl::StrJoin(projections, ", "), facts)
            << '\n'
            << std::flush;
  return fleet.DeleteBook(book.ref());
}

absl::Status RunCases(const Options& options, const std::vector<Case>& cases) {
  Processes processes;
  BF_ASSIGN_OR_RETURN(processes.fleet, LocalFleet::Start(options.fleet));
  for (int i = 0; i < options.fleet.workers; ++i) {
    processes.workers.push_back(processes.fleet->worker(i).pid());
  }
  for (int i = 0; i < options.cpu_workers; ++i) {
    BF_ASSIGN_OR_RETURN(
        std::unique_ptr<Process> worker,
        Process::Start({fs::read_symlink("/proc/self/exe").replace_filename("binfleetd"), "worker",
                        "--coordinator", processes.fleet->address(), "--device=cpu", "--memory",
                        options.cpu_memory, "--threads", absl::StrCat(options.cpu_threads),
                        "--log-level=warning", "--parent", absl::StrCat(getpid())}));
    BF_RETURN_IF_ERROR(worker->AwaitReady().status());
    processes.workers.push_back(processes.cpu_workers.emplace_back(std::move(worker))->pid());
  }
  for (const Case& run : cases) BF_RETURN_IF_ERROR(RunCase(options, processes, run));
  return absl::OkStatus();
}

void AddCaseFlags(CLI::App& app, Case& run) {
  app.option_defaults()->always_capture_default();
  CLI::Option* client =
      app.add_option("--client", run.client, "plain streams raw events, also to a bare sink")
          ->check(CLI::IsMember({"library", "plain"}));
  app.add_option("--input", run.input)->check(CLI::IsMember({"uniform", "gaussian"}));
  app.add_option("--bins", run.bins, "Of each axis")->check(CLI::Range(1, 1 << 22));
  CLI::Option* labels =
      app.add_option("--labels", run.labels, "Of a further axis, which grows")->excludes(client);
  app.add_option("--storage", run.storage)->check(CLI::IsMember({"weight", "double"}));
  app.add_flag("!--auto-placement", run.sharded, "Otherwise it is sharded");
  app.add_option("--clients", run.clients)->check(CLI::PositiveNumber);
  app.add_option("--rows", run.rows, "In each client's input")->check(CLI::PositiveNumber);
  app.add_option("--task-rows", run.task_rows)->check(CLI::PositiveNumber);
  app.add_option("--repeat", run.repeat, "How often a pass sends the input")
      ->check(CLI::PositiveNumber);
  app.add_option("--passes", run.passes)->check(CLI::PositiveNumber);
  app.add_flag("--read-whole", run.read_whole, "Also stream every cell back")->excludes(labels);
  app.add_flag("--half-unkeyed", run.half_unkeyed,
               "Half of the passes send tasks with no key, whose contents are not checked");
}

int Main(int argc, char** argv) {
  Options options;
  bool sink = false;
  Case run;
  std::vector<Case> cases;
  CLI::App app("Fills a histogram from several clients, and checks it.");
  app.option_defaults()->always_capture_default();
  app.add_option("--device", options.fleet.device);
  app.add_option("--workers", options.fleet.workers);
  app.add_option("--memory", options.fleet.memory_bytes, "For each worker")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true));
  app.add_option("--data-dir", options.fleet.data_dir)->check(CLI::NonexistentPath);
  app.add_option("--coordinator-flag", options.fleet.coordinator_flags)->allow_extra_args(false);
  app.add_option("--cpu-workers", options.cpu_workers, "Beside the others");
  app.add_option("--cpu-memory", options.cpu_memory, "For each of those");
  app.add_option("--cpu-threads", options.cpu_threads, "For each of those");
  app.add_flag("--sink", sink, "Be the bare gRPC sink");
  CLI::App& command = *app.add_subcommand("case", "One run on the fleet; it may be repeated");
  AddCaseFlags(command, run);
  command.immediate_callback()->callback([&] { cases.push_back(std::exchange(run, {})); });
  CLI11_PARSE(app, argc, argv);
  if (cases.empty()) cases.emplace_back();

  // As in the daemons, so that plain clients and the sink lose no time to it.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  const absl::Status status = sink ? ServeSink() : RunCases(options, cases);
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace
}  // namespace binfleet::bench

int main(int argc, char** argv) {
  try {
    return binfleet::bench::Main(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
