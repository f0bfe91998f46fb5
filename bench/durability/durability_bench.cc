// What a data directory costs with many clients and a long ledger. Each task fills a cell of its
// own, so one that is lost or counts twice shows.
#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <future>
#include <iostream>
#include <latch>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "client/fleet.h"
#include "client/launch/local_fleet.h"
#include "core/status.h"

namespace binfleet {
namespace {

constexpr int64_t kCells = 1 << 21;
constexpr double kMbPerKib = 1024 / 1e6;
constexpr int kStreams = 1000;
constexpr int64_t kStreamedTasks = 100'000;
constexpr int64_t kLongLedger = 1'000'000;
constexpr int kTimedClients = 64;
constexpr int64_t kTimedTasks = 10'000;
constexpr int kRounds = 3;

// A number of /proc/PID/status.
double ProcessFact(const Process& process, const std::string& name) {
  std::ifstream status(absl::StrCat("/proc/", process.pid(), "/status"));
  std::string word;
  while (status >> word && word != name) {
  }
  double value = 0;
  status >> value;
  return value;
}

// A fleet with one book, and the tasks that it has been sent.
class Trial {
 public:
  explicit Trial(std::string folder) : folder_(std::move(folder)) {}
  ~Trial() {
    processes_.reset();
    std::filesystem::remove_all(folder_);
  }

  absl::Status Start() {
    processes_.reset();
    BF_ASSIGN_OR_RETURN(processes_,
                        LocalFleet::Start({.device = "cpu",
                                           .data_dir = folder_,
                                           .log_level = "error",
                                           .coordinator_flags = {"--journal-limit", "8MiB"}}));
    Axis axis = Axis::Integer("task", 0, kCells);
    axis.underflow = axis.overflow = false;
    BF_ASSIGN_OR_RETURN(const Fleet fleet, Fleet::Connect(processes_->address()));
    return fleet.CreateBook("bench", {{"h", {{axis}}}}, /*exist_ok=*/true).status();
  }

  void Kill() {
    for (Process* process :
         {&processes().coordinator(), &processes().worker(0), &processes().worker(1)}) {
      process->Signal(SIGKILL);
    }
  }

  // Each client has its own connection, and one task open at a time. Returns tasks a second.
  absl::StatusOr<double> Commit(int clients, int64_t tasks) {
    const int64_t end = next_ + tasks;
    std::latch connected(clients + 1);
    const auto run = [&]() -> absl::Status {
      const absl::StatusOr<Book> book = Open();
      connected.arrive_and_wait();
      BF_RETURN_IF_ERROR(book.status());
      for (int64_t number = next_++; number < end; number = next_++) {
        // As an analysis has them: ten chunks to a file.
        const uint64_t start = number % 10 * 200'000;
        Task task = book->NewTask(
            TaskKey{absl::StrFormat("root://storage//store/mc/ttbar/nano/%08d.root", number / 10),
                    EntryRange{start, start + 200'000}});
        BF_RETURN_IF_ERROR(task.Add("h", {{number}}));
        BF_RETURN_IF_ERROR(task.Commit().status());
      }
      return absl::OkStatus();
    };
    std::vector<std::future<absl::Status>> running(clients);
    for (auto& client : running) client = std::async(std::launch::async, run);
    connected.arrive_and_wait();
    const absl::Time start = absl::Now();
    absl::Status status;
    for (auto& client : running) status.Update(client.get());
    next_ = end;
    BF_RETURN_IF_ERROR(status);
    return static_cast<double>(tasks) / absl::ToDoubleSeconds(absl::Now() - start);
  }

  absl::Status CheckCells() const {
    BF_ASSIGN_OR_RETURN(const Book book, Open());
    BF_ASSIGN_OR_RETURN(const Histogram cells, book.Read({"h"}));
    for (int64_t i = 0; i < kCells; ++i) {
      if (cells.Summary(i).value == (i < next_ ? 1 : 0)) continue;
      return absl::DataLossError(absl::StrCat("task ", i, " counts ", cells.Summary(i).value));
    }
    return absl::OkStatus();
  }

  absl::Status CheckLedger() const {
    BF_ASSIGN_OR_RETURN(const Book book, Open());
    BF_ASSIGN_OR_RETURN(const std::vector<TaskKey> keys, book.ListTasks());
    if (std::ssize(keys) == next_) return absl::OkStatus();
    return absl::DataLossError(absl::StrCat("the ledger has ", keys.size(), " tasks"));
  }

  LocalFleet& processes() { return *processes_; }
  int64_t tasks() const { return next_; }

 private:
  absl::StatusOr<Book> Open() const {
    BF_ASSIGN_OR_RETURN(const Fleet fleet, Fleet::Connect(processes_->address()));
    return fleet.OpenBook({"bench"});
  }

  const std::string folder_;
  std::unique_ptr<LocalFleet> processes_;
  std::atomic<int64_t> next_ = 0;
};

// Prints the peaks within each fifth of the tasks.
absl::Status RunStreams(Trial& trial) {
  BF_ASSIGN_OR_RETURN(const Fleet fleet, Fleet::Connect(trial.processes().address()));
  auto running = std::async(std::launch::async, &Trial::Commit, &trial, kStreams, kStreamedTasks);
  std::cout << "| Tasks | Coordinator's threads | Coordinator, MB | A worker, MB | Log, MB |\n"
               "|--:|--:|--:|--:|--:|\n";
  for (int64_t end = kStreamedTasks / 5; end <= kStreamedTasks; end += kStreamedTasks / 5) {
    std::array<double, 4> peaks{};
    do {
      BF_ASSIGN_OR_RETURN(const FleetStatus status, fleet.GetStatus());
      const std::array now = {ProcessFact(trial.processes().coordinator(), "Threads:"),
                              ProcessFact(trial.processes().coordinator(), "VmRSS:") * kMbPerKib,
                              ProcessFact(trial.processes().worker(0), "VmRSS:") * kMbPerKib,
                              static_cast<double>(status.journal_bytes) / 1e6};
      for (size_t i = 0; i < now.size(); ++i) peaks[i] = std::max(peaks[i], now[i]);
    } while (trial.tasks() < end &&
             running.wait_for(std::chrono::milliseconds(50)) == std::future_status::timeout);
    std::cout << absl::StrFormat("| %d | %.0f | %.0f | %.0f | %.1f |\n", end, peaks[0], peaks[1],
                                 peaks[2], peaks[3]);
  }
  BF_ASSIGN_OR_RETURN(const double rate, running.get());
  BF_RETURN_IF_ERROR(trial.CheckCells());
  BF_RETURN_IF_ERROR(trial.CheckLedger());
  std::cout << absl::StrFormat("%d clients: %.0f tasks/s, each counted once\n", kStreams, rate)
            << std::flush;
  return absl::OkStatus();
}

absl::Status RunLongLedger(Trial& trial, const std::string& other_folder) {
  BF_RETURN_IF_ERROR(trial.Commit(kTimedClients, kLongLedger - trial.tasks()).status());
  for (int round = 0; round < kRounds; ++round) {
    Trial empty(other_folder);
    BF_RETURN_IF_ERROR(empty.Start());
    BF_ASSIGN_OR_RETURN(const double at_first, empty.Commit(kTimedClients, kTimedTasks));
    BF_ASSIGN_OR_RETURN(const double later, trial.Commit(kTimedClients, kTimedTasks));
    BF_RETURN_IF_ERROR(empty.CheckCells());
    std::cout << absl::StrFormat("tasks/s: %.0f on an empty ledger, %.0f on a million\n", at_first,
                                 later);
  }
  trial.Kill();
  const absl::Time start = absl::Now();
  BF_RETURN_IF_ERROR(trial.Start());
  BF_RETURN_IF_ERROR(trial.CheckCells());
  std::cout << absl::StrFormat(
      "from kill -9 of all to a whole read: %.1f s; the coordinator has %.0f MB\n",
      absl::ToDoubleSeconds(absl::Now() - start),
      ProcessFact(trial.processes().coordinator(), "VmRSS:") * kMbPerKib);
  return trial.CheckLedger();
}

absl::Status RunBenchmark(const std::string& folder) {
  std::string made = folder + "/binfleet-bench-XXXXXX";
  if (mkdtemp(made.data()) == nullptr) return absl::ErrnoToStatus(errno, folder);
  Trial trial(made);
  BF_RETURN_IF_ERROR(trial.Start());
  BF_RETURN_IF_ERROR(RunStreams(trial));
  return RunLongLedger(trial, made + "/empty");
}

}  // namespace

}  // namespace binfleet

int main(int argc, char** argv) {
  const absl::Status status = argc == 2 ? binfleet::RunBenchmark(argv[1])
                                        : binfleet::Invalid("usage: durability_bench FOLDER");
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
