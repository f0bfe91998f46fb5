#ifndef BINFLEET_TESTS_FLEET_FLEET_FIXTURE_H_
#define BINFLEET_TESTS_FLEET_FLEET_FIXTURE_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/fleet.h"
#include "client/launch/local_fleet.h"
#include "tests/status_matchers.h"

namespace binfleet {

// Runs a test against real processes, with workers on the device that is its parameter.
class FleetTest : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override;

  // Each of these ends the program if it fails: the test could not mean anything after that.
  void Start(LocalFleetOptions options = {.workers = 3});
  std::unique_ptr<Process> StartWorker(const std::string& device, const std::string& memory);
  Fleet Connect(ClientOptions options = {}) const;
  Book MakeBook(const Spec& spec, Placement placement = Placement::kAuto,
                const std::string& name = "book");  // With one histogram, "h".
  FleetStatus Status() const;

  void Stop() { processes_.reset(); }
  LocalFleet& processes() { return *processes_; }

 private:
  std::unique_ptr<LocalFleet> processes_;
};

#define INSTANTIATE_FOR_EACH_DEVICE(suite)                                \
  INSTANTIATE_TEST_SUITE_P(Device, suite, testing::Values("cpu", "cuda"), \
                           [](const auto& info) { return std::string(info.param); })

// Runs a task with one fill of "h".
absl::StatusOr<Outcome> FillOnce(const Book& book, const Fill& fill,
                                 const std::optional<TaskKey>& key = std::nullopt);

// The sum of weights in each cell.
std::vector<double> Values(const absl::StatusOr<Histogram>& histogram);

// The sum of weights in all of "h".
absl::StatusOr<double> Total(const Book& book);

// Whole numbers from 0 to bins - 1, with no flow bins, so that a value is its own cell.
Axis Cells(const std::string& name, int64_t bins);

// Polls until the condition holds, for up to a minute.
bool Eventually(const std::function<bool()>& condition);

}  // namespace binfleet

#endif  // BINFLEET_TESTS_FLEET_FLEET_FIXTURE_H_
