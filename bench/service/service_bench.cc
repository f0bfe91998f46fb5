// Times the whole way from clients to cells, over gRPC on loopback, and checks the result. It
// starts one fleet or drives a running one, and prints a line of JSON for each case.
// service_bench.py makes the tables.
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <ctime>
#include <exception>
#include <filesystem>
#include <fstream>
#include <future>
#include <iostream>
#include <map>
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

// A fleet that is running on this host.
struct Target {
  std::vector<std::string> addresses;  // The clients are dealt to these in turn.
  std::vector<pid_t> coordinators;
  std::vector<pid_t> workers;
};

struct Options {
  Target running;
  LocalFleetOptions fleet = {.workers = 4, .log_level = "warning"};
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

// What the kernel has done for the processes.
struct KernelWork {
  double seconds = 0;
  uint64_t page_faults = 0;
};

KernelWork KernelWorkOf(const std::vector<pid_t>& processes) {
  KernelWork work;
  for (const pid_t process : processes) {
    std::ifstream stat(absl::StrCat("/proc/", process, "/stat"));
    std::string word;
    std::getline(stat, word, ')');
    // The fields have the numbers of proc(5).
    for (int field = 3; field <= 15 && stat >> word; ++field) {
      if (field == 10) work.page_faults += std::stoull(word);
      if (field == 15) work.seconds += std::stod(word) / static_cast<double>(sysconf(_SC_CLK_TCK));
    }
  }
  return work;
}

std::string List(const std::vector<std::string>& items) {
  return absl::StrCat("[", absl::StrJoin(items, ", "), "]");
}

// Has all clients send at once. The clock stops when `finish` returns.
absl::StatusOr<std::string> RunPass(const Case& run, const std::vector<Sender>& senders, int pass,
                                    const Target& target,
                                    const std::function<absl::Status()>& finish) {
  std::atomic<int> next = 0;
  std::vector<int> sendings(senders.size());
  const auto send = [&](size_t client) -> absl::StatusOr<uint64_t> {
    uint64_t bytes = 0;
    for (int& own = sendings[client]; run.share_work || own < run.repeat; ++own) {
      const int i = run.share_work ? next++ : static_cast<int>(client) * run.repeat + own;
      if (i >= run.clients * run.repeat) break;
      const std::string name = run.keyed(pass) ? NameOf(pass, i / run.repeat, i % run.repeat) : "";
      BF_ASSIGN_OR_RETURN(const uint64_t sent, senders[client](name));
      bytes += sent;
    }
    return bytes;
  };
  const double client_cpu = CpuSeconds({getpid()});
  const double server_cpu = CpuSeconds(target.coordinators);
  const double worker_cpu = CpuSeconds(target.workers);
  const KernelWork kernel_before = KernelWorkOf(target.coordinators);
  std::map<pid_t, double> process_cpu;
  for (const pid_t process : target.coordinators) process_cpu[process] = CpuSeconds({process});
  for (const pid_t process : target.workers) process_cpu[process] = CpuSeconds({process});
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
  const KernelWork kernel = KernelWorkOf(target.coordinators);
  const auto format_cpu = [](std::string* text, const std::pair<const pid_t, double>& before) {
    absl::StrAppendFormat(text, R"("%d": %g)", before.first,
                          CpuSeconds({before.first}) - before.second);
  };
  return absl::StrFormat(
      R"({"seconds": %g, "acknowledged": %g, "bytes": %d, "client_cpu": %g, "server_cpu": %g, )"
      R"("server_kernel_cpu": %g, "server_page_faults": %d, )"
      R"("worker_cpu": %g, "process_cpu": {%s}, "sendings": [%s], "keyed": %s})",
      absl::ToDoubleSeconds(absl::Now() - start), absl::ToDoubleSeconds(acknowledged), bytes,
      CpuSeconds({getpid()}) - client_cpu, CpuSeconds(target.coordinators) - server_cpu,
      kernel.seconds - kernel_before.seconds, kernel.page_faults - kernel_before.page_faults,
      CpuSeconds(target.workers) - worker_cpu, absl::StrJoin(process_cpu, ", ", format_cpu),
      absl::StrJoin(sendings, ", "), run.keyed(pass) ? "true" : "false");
}

absl::StatusOr<Sender> NewSender(const Case& run, const Input& input, const std::string& address) {
  if (run.client == "plain") return PlainSender(run, input, address);
  if (run.client == "bulk") return BulkSender(run, input, address);
  return LibrarySender(run, input, address);
}

absl::StatusOr<std::vector<Sender>> Connect(const Case& run, const std::vector<Input>& inputs,
                                            const Target& target) {
  std::vector<Sender> senders;
  for (const Input& input : inputs) {
    const std::string& address = target.addresses[senders.size() % target.addresses.size()];
    BF_ASSIGN_OR_RETURN(senders.emplace_back(), NewSender(run, input, address));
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
  const Target target = {.addresses = {address}, .coordinators = {sink->pid()}};
  BF_ASSIGN_OR_RETURN(const std::vector<Sender> senders, Connect(run, inputs, target));
  for (int pass = 0; pass < run.passes; ++pass) {
    BF_ASSIGN_OR_RETURN(passes.emplace_back(), RunPass(run, senders, pass, target, absl::OkStatus));
  }
  return passes;
}

// The members of a JSON object.
absl::StatusOr<std::string> Describe(const Target& target, const Fleet& fleet) {
  BF_ASSIGN_OR_RETURN(const std::vector<BookSummary> books, fleet.ListBooks());
  BF_ASSIGN_OR_RETURN(const FleetStatus status, fleet.GetStatus());
  return absl::StrFormat(R"("cells": %d, "journal_bytes": %d, "checkpoint_bytes": %d, )"
                         R"("coordinator_peak_bytes": %d, "nccl_merges": %d, "grpc_merges": %d)",
                         books[0].histograms[0].cells, status.journal_bytes,
                         status.checkpoint_bytes, MemoryOf(target.coordinators.front(), "VmHWM:"),
                         status.merges.nccl, status.merges.grpc);
}

absl::Status RunCase(const Options& options, const Target& target, const Case& run) {
  std::vector<Input> inputs = Generate(run);
  std::vector<std::string> sink;
  if (options.running.addresses.empty()) {
    BF_ASSIGN_OR_RETURN(sink, RunSink(run, inputs));
  }
  double disk = 0;
  if (!options.fleet.data_dir.empty()) {
    BF_ASSIGN_OR_RETURN(disk, SyncedWriteRate(options.fleet.data_dir + "/plain"));
  }

  BF_ASSIGN_OR_RETURN(const Fleet fleet, Fleet::Connect(target.addresses.front()));
  const Placement placement = run.sharded ? Placement::kSharded : Placement::kAuto;
  BF_ASSIGN_OR_RETURN(const Book book,
                      fleet.CreateBook(kBook, {{kHistogram, MakeSpec(run), placement}}));
  BF_ASSIGN_OR_RETURN(std::vector<Sender> senders, Connect(run, inputs, target));
  for (size_t i = 0; i < senders.size(); ++i) {
    auto& input = inputs[i];
    senders[i] = [send = std::move(senders[i]), &input](const std::string& name) {
      ++input.sendings;  // If it fails, so does the case.
      return send(name);
    };
  }
  const auto read = [&] { return book.Read({kHistogram, std::vector<size_t>()}).status(); };
  std::vector<std::string> passes;
  for (int pass = 0; pass < run.passes; ++pass) {
    BF_ASSIGN_OR_RETURN(passes.emplace_back(), RunPass(run, senders, pass, target, read));
  }
  BF_RETURN_IF_ERROR(Check(run, inputs, book));
  BF_ASSIGN_OR_RETURN(const std::string facts, Describe(target, fleet));
  const size_t inputs_sent = inputs.size() * run.repeat;
  std::cout << absl::StrFormat(
                   R"({"rows": %d, "tasks": %d, "passes": %s, "sink_passes": %s, "disk": %g, %s})",
                   run.rows * inputs_sent, run.tasks() * inputs_sent, List(passes), List(sink),
                   disk, facts)
            << '\n'
            << std::flush;
  return run.keep_book ? absl::OkStatus() : fleet.DeleteBook(book.ref());
}

absl::Status RunCases(const Options& options, const Target& target,
                      const std::vector<Case>& cases) {
  for (const Case& run : cases) BF_RETURN_IF_ERROR(RunCase(options, target, run));
  return absl::OkStatus();
}

absl::Status RunCases(const Options& options, const std::vector<Case>& cases) {
  if (!options.running.addresses.empty()) return RunCases(options, options.running, cases);
  BF_ASSIGN_OR_RETURN(const std::unique_ptr<LocalFleet> fleet, LocalFleet::Start(options.fleet));
  Target target = {.addresses = {fleet->address()}, .coordinators = {fleet->coordinator().pid()}};
  for (int i = 0; i < options.fleet.workers; ++i) target.workers.push_back(fleet->worker(i).pid());
  return RunCases(options, target, cases);
}

void AddCaseFlags(CLI::App& app, Case& run) {
  app.option_defaults()->always_capture_default();
  CLI::Option* client =
      app.add_option("--client", run.client,
                     "plain streams raw events, also to a bare sink; bulk sends many tasks as one")
          ->check(CLI::IsMember({"library", "plain", "bulk"}));
  app.add_option("--input", run.input)->check(CLI::IsMember({"uniform", "gaussian"}));
  app.add_option("--bins", run.bins, "Of each axis")->check(CLI::Range(1, 1 << 22));
  CLI::Option* labels =
      app.add_option("--labels", run.labels, "Of a further axis, which grows")->excludes(client);
  app.add_option("--storage", run.storage)->check(CLI::IsMember({"weight", "double"}));
  app.add_flag("!--auto-placement", run.sharded, "Otherwise it is sharded");
  app.add_option("--clients", run.clients)->check(CLI::PositiveNumber);
  app.add_option("--rows", run.rows, "In each client's input")->check(CLI::PositiveNumber);
  app.add_option("--task-rows", run.task_rows)->check(CLI::PositiveNumber);
  app.add_option("--file-tasks", run.file_tasks,
                 "If not 0, this many tasks share each name of 50 bytes");
  app.add_option("--repeat", run.repeat, "How often a pass sends the input")
      ->check(CLI::PositiveNumber);
  app.add_flag("--share-work", run.share_work, "Faster clients take over the repeats of others");
  app.add_flag("--commit-async", run.commit_async,
               "A library client fills the next task while the last one commits");
  app.add_option("--passes", run.passes)->check(CLI::PositiveNumber);
  app.add_flag("--read-whole", run.read_whole, "Also stream every cell back")->excludes(labels);
  app.add_flag("--keep-book", run.keep_book, "Leave it in the fleet");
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
  const auto add_list = [&app](const char* name, auto& values, const char* help) {
    return app.add_option(name, values, help)->delimiter(',')->allow_extra_args(false);
  };
  CLI::Option* pids = add_list("--coordinator-pids", options.running.coordinators,
                               "With --addresses, for their CPU time");
  add_list("--worker-pids", options.running.workers, "Likewise");
  add_list("--addresses", options.running.addresses,
           "Start no fleet, and deal the clients to these coordinators")
      ->needs(pids);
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
