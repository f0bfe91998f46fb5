#include "tests/fleet/fleet_fixture.h"

#include <filesystem>
#include <utility>

#include "absl/time/clock.h"
#include "kernels/device/device.h"

namespace binfleet {

void FleetTest::SetUp() {
  if (std::string(GetParam()) == "cuda" && CountGpus() == 0) GTEST_SKIP() << "no GPU here";
}

void FleetTest::Start(LocalFleetOptions options) {
  options.device = GetParam();
  options.log_level = "warning";
  if (options.memory_bytes == 0) options.memory_bytes = uint64_t{1} << 30;
  processes_.reset();
  processes_ = LocalFleet::Start(options).value();
}

std::unique_ptr<Process> FleetTest::StartWorker(const std::string& device,
                                                const std::string& memory) {
  std::unique_ptr<Process> worker =
      Process::Start({std::filesystem::read_symlink("/proc/self/exe").replace_filename("binfleetd"),
                      "worker", "--coordinator", processes_->address(), "--device", device,
                      "--memory", memory, "--log-level", "warning"},
                     {"NCCL_HOSTID=late"})
          .value();
  (void)worker->AwaitReady().value();
  return worker;
}

Fleet FleetTest::Connect(ClientOptions options) const {
  return Fleet::Connect(processes_->address(), std::move(options)).value();
}

Book FleetTest::MakeBook(const Spec& spec, Placement placement, const std::string& name) {
  if (processes_ == nullptr) Start();
  return Connect().CreateBook(name, {{"h", spec, placement}}).value();
}

FleetStatus FleetTest::Status() const { return Connect().GetStatus().value(); }

absl::StatusOr<Outcome> FillOnce(const Book& book, const Fill& fill,
                                 const std::optional<TaskKey>& key) {
  Task task = book.NewTask(key);
  BF_RETURN_IF_ERROR(task.Add("h", fill));
  return task.Commit();
}

std::vector<double> Values(const absl::StatusOr<Histogram>& histogram) {
  EXPECT_OK(histogram);
  std::vector<double> values;
  for (size_t i = 0; histogram.ok() && i < histogram->cells(); ++i) {
    values.push_back(histogram->Summary(i).sum_of_weights);
  }
  return values;
}

absl::StatusOr<double> Total(const Book& book) {
  BF_ASSIGN_OR_RETURN(const Histogram sum, book.Read({"h", std::vector<size_t>()}));
  return sum.Summary(0).sum_of_weights;
}

Axis Cells(const std::string& name, int64_t bins) {
  Axis axis = Axis::Integer(name, 0, bins);
  axis.underflow = axis.overflow = false;
  return axis;
}

bool Eventually(const std::function<bool()>& condition) {
  const absl::Time deadline = absl::Now() + absl::Minutes(1);
  while (!condition()) {
    if (absl::Now() > deadline) return false;
    absl::SleepFor(absl::Milliseconds(20));
  }
  return true;
}

}  // namespace binfleet
