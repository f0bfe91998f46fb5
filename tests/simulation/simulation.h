#ifndef BINFLEET_TESTS_SIMULATION_SIMULATION_H_
#define BINFLEET_TESTS_SIMULATION_SIMULATION_H_

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/status.h"

namespace binfleet {

struct SimulationReport {
  absl::Status outcome;
  std::map<std::string, uint64_t> faults;  // By kind.
  uint64_t tasks = 0;
  uint64_t reads = 0;
  uint64_t digest = 0;
};

// Runs three coordinators and their workers through random faults, and checks every read. Then the
// faults stop: every task must get through, every book be read, and all garbage go. With an even
// seed they share a database, and otherwise one has a data directory.
SimulationReport Simulate(uint64_t seed);

}  // namespace binfleet

#endif  // BINFLEET_TESTS_SIMULATION_SIMULATION_H_
