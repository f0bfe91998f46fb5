// Runs the simulation over a range of seeds. `--first N --seeds 1 --verbose` repeats a failure.
#include <exception>
#include <iostream>

#include "CLI/CLI.hpp"
#include "absl/synchronization/mutex.h"
#include "spdlog/spdlog.h"
#include "tests/simulation/simulation.h"

namespace binfleet {
namespace {

int Main(int argc, char** argv) {
  uint64_t first = 1;
  uint64_t seeds = 1;
  uint64_t min_faults = 0;
  bool twice = false;
  bool verbose = false;
  CLI::App app("Runs a fleet on a simulated clock, network and store, through random faults.");
  app.add_option("--first", first, "The first seed");
  app.add_option("--seeds", seeds, "At least this many seeds");
  app.add_option("--faults", min_faults, "Go on until this many faults have struck");
  app.add_flag("--twice", twice, "Run each seed twice, and check that it goes the same way");
  app.add_flag("--verbose", verbose, "Show the daemons' logs");
  CLI11_PARSE(app, argc, argv);
  spdlog::set_level(verbose ? spdlog::level::info : spdlog::level::off);
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);

  SimulationReport total;
  uint64_t faults = 0;
  uint64_t seed = first;
  for (; seed < first + seeds || faults < min_faults; ++seed) {
    SimulationReport report = Simulate(seed);
    if (twice && Simulate(seed).digest != report.digest) {
      report.outcome.Update(absl::InternalError("a second run went another way"));
    }
    if (!report.outcome.ok()) {
      std::cout << "seed " << seed << " fails: " << report.outcome.message() << '\n';
      return EXIT_FAILURE;
    }
    for (const auto& [kind, count] : report.faults) {
      total.faults[kind] += count;
      faults += count;
    }
    total.tasks += report.tasks;
    total.reads += report.reads;
  }
  for (const auto& [kind, count] : total.faults) std::cout << count << '\t' << kind << '\n';
  std::cout << seed - first << " seeds pass, with " << faults << " faults, " << total.tasks
            << " acknowledged tasks and " << total.reads << " checked reads\n";
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace binfleet

int main(int argc, char** argv) {
  try {
    return binfleet::Main(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "simulation: " << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
