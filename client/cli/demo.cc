// `binfleet demo`: several jobs fill one book with generated Z to two muon events.
#include <future>
#include <random>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "client/cli/commands.h"
#include "client/cli/plot.h"
#include "client/cli/text.h"
#include "core/status.h"

namespace binfleet {
namespace {

constexpr char kBook[] = "demo";
constexpr uint64_t kClients = 4;
constexpr uint64_t kTasksPerClient = 10;
constexpr uint64_t kEventsPerTask = 100'000;
constexpr uint64_t kEvents = kClients * kTasksPerClient * kEventsPerTask;
constexpr uint64_t kWorkerMemory = uint64_t{256} << 20;

struct Collisions {
  std::vector<float> mass;
  std::vector<float> pt;
  std::vector<uint8_t> process;  // Positions in {"Z", "continuum"}.
};

// A Breit-Wigner peak, blurred as by a detector, on a falling continuum. In GeV.
Collisions Generate(uint64_t seed) {
  std::mt19937_64 random(seed);
  std::bernoulli_distribution is_continuum(0.2);
  std::cauchy_distribution<float> peak(91.19, 2.5 / 2);
  std::normal_distribution<float> blur(0, 1.2);
  std::exponential_distribution<float> falling(1.0 / 25);
  Collisions events;
  for (uint64_t i = 0; i < kEventsPerTask; ++i) {
    const bool continuum = is_continuum(random);
    events.process.push_back(continuum ? 1 : 0);
    events.mass.push_back(continuum ? 60 + falling(random) : peak(random) + blur(random));
    events.pt.push_back(falling(random));
  }
  return events;
}

std::vector<Booking> Bookings() {
  Axis mass = Axis::Regular("mass", 60, 60, 120);
  mass.label = "dimuon mass [GeV]";
  const Spec fine = {{Axis::StrCategory("process", {}, /*growth=*/true),
                      Axis::Regular("mass", 1200, 60, 120), Axis::Regular("pt", 400, 0, 200)},
                     Storage::kInt64};
  return {{"mass", {{mass}, Storage::kInt64}, Placement::kReplicated},
          {"kinematics", fine, Placement::kSharded}};
}

absl::StatusOr<Outcome> RunTask(const Book& book, uint64_t number) {
  const Collisions events = Generate(number);
  Task task = book.NewTask(
      TaskKey{"collisions", EntryRange{number * kEventsPerTask, (number + 1) * kEventsPerTask}});
  BF_RETURN_IF_ERROR(task.Add("mass", {.coordinates = {events.mass}}));
  const Coordinate process({"Z", "continuum"}, events.process);
  BF_RETURN_IF_ERROR(task.Add("kinematics", {.coordinates = {process, events.mass, events.pt}}));
  return task.Commit();
}

absl::Status RunClient(const std::string& address, uint64_t client) {
  BF_ASSIGN_OR_RETURN(const Fleet fleet, Fleet::Connect(address));
  BF_ASSIGN_OR_RETURN(const Book book, fleet.OpenBook({kBook}));
  for (uint64_t i = 0; i < kTasksPerClient; ++i) {
    BF_RETURN_IF_ERROR(RunTask(book, client * kTasksPerClient + i).status());
  }
  return absl::OkStatus();
}

absl::Status RunClients(const std::string& address) {
  const absl::Time start = absl::Now();
  std::vector<std::future<absl::Status>> clients;
  for (uint64_t i = 0; i < kClients; ++i) {
    clients.push_back(std::async(std::launch::async, RunClient, address, i));
  }
  for (std::future<absl::Status>& client : clients) BF_RETURN_IF_ERROR(client.get());
  return Print(absl::StrFormat("%s generated and sent %s, as %s, in %.1f s.\n",
                               FormatCount(kClients, "client"), FormatCount(kEvents, "event"),
                               FormatCount(kClients * kTasksPerClient, "task"),
                               absl::ToDoubleSeconds(absl::Now() - start)));
}

absl::StatusOr<Histogram> ReadChecked(const Book& book, const Selection& selection) {
  BF_ASSIGN_OR_RETURN(Histogram histogram, book.Read(selection));
  uint64_t total = 0;
  for (const Word count : histogram.words) total += count;
  if (total == kEvents) return histogram;
  return absl::InternalError(
      absl::StrCat(selection.histogram, " holds ", total, " events, and not ", kEvents));
}

}  // namespace

absl::Status RunDemo(LocalFleetOptions options) {
  options.memory_bytes = kWorkerMemory;
  options.log_level = "warning";
  BF_ASSIGN_OR_RETURN(const std::unique_ptr<LocalFleet> local, LocalFleet::Start(options));
  BF_ASSIGN_OR_RETURN(const Fleet fleet, Fleet::Connect(local->address()));
  BF_RETURN_IF_ERROR(
      Print("Started a coordinator and " + FormatCount(options.workers, "worker") + ".\n"));
  BF_ASSIGN_OR_RETURN(const Book book, fleet.CreateBook(kBook, Bookings()));
  BF_RETURN_IF_ERROR(RunClients(local->address()));

  BF_ASSIGN_OR_RETURN(const Outcome repeat, RunTask(book, 0));
  if (repeat != Outcome::kDuplicate) return absl::InternalError("a repeated task counted again");
  BF_RETURN_IF_ERROR(Print("The first task ran again, as after a retry, and was skipped.\n"));

  BF_ASSIGN_OR_RETURN(const Histogram mass, ReadChecked(book, {"mass"}));
  BF_ASSIGN_OR_RETURN(const Histogram processes,
                      ReadChecked(book, {"kinematics", std::vector<size_t>{0}}));
  BF_RETURN_IF_ERROR(
      Print(absl::StrCat("Checked: both histograms hold exactly ", FormatCount(kEvents, "event"),
                         ".\n\n", Plot("demo/mass", mass, TerminalWidth()), "\n",
                         Plot("demo/kinematics, projected", processes, TerminalWidth()), "\n")));
  return RunStatus(fleet, /*json=*/false);
}

}  // namespace binfleet
