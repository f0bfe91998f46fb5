// Everything at once in a fleet with a data directory, for the sanitizers' sake above all.
// tests/durability takes the cases one by one.
#include <array>
#include <atomic>
#include <csignal>
#include <filesystem>
#include <future>

#include "absl/cleanup/cleanup.h"
#include "tests/fleet/fleet_fixture.h"

namespace binfleet {
namespace {

class DurableTest : public FleetTest {};
INSTANTIATE_FOR_EACH_DEVICE(DurableTest);

TEST_P(DurableTest, FillsReadsCheckpointsADrainAndARebuildRunAtOnceAndOutliveAKill) {
  std::string folder = testing::TempDir() + "binfleet-XXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  const absl::Cleanup remove = [&] {
    Stop();
    std::filesystem::remove_all(folder);
  };
  const LocalFleetOptions options = {
      .workers = 3,
      .data_dir = folder,
      .coordinator_flags = {"--journal-limit", "256KiB", "--checkpoint-interval", "0.1"}};
  Start(options);
  constexpr int kRows = 256;
  constexpr int kSpacing = 256;
  const Book book = MakeBook({{Cells("x", int64_t{kRows} * kSpacing)}}, Placement::kSharded);
  std::vector<int> x(kRows);
  for (int i = 0; i < kRows; ++i) x[i] = i * kSpacing;

  std::atomic<int> acknowledged = 0;
  std::atomic<bool> stop = false;
  const auto fill = [&] {
    for (; !stop && !HasFailure(); ++acknowledged) EXPECT_OK(FillOnce(book, {{x}}));
  };
  const auto read = [&] {
    while (!stop && !HasFailure()) {
      const int before = acknowledged;
      const std::vector<double> cells = Values(book.Read({"h"}));
      ASSERT_FALSE(cells.empty());
      EXPECT_GE(cells[0], before);
      for (const int cell : x) ASSERT_EQ(cells[cell], cells[0]);
    }
  };
  {
    const std::array running = {std::async(fill), std::async(fill), std::async(fill),
                                std::async(read)};
    EXPECT_TRUE(Eventually([&] { return acknowledged > 100; }));
    EXPECT_OK(Connect().DrainWorker(3));
    const int drained_at = acknowledged;
    EXPECT_TRUE(Eventually([&] { return acknowledged > drained_at + 100; }));
    processes().worker(1).Signal(SIGKILL);
    EXPECT_TRUE(Eventually([&] { return Status().workers.size() == 1; }));
    const int killed_at = acknowledged;
    EXPECT_TRUE(Eventually([&] { return acknowledged > killed_at + 100; }));
    stop = true;
  }
  ASSERT_TRUE(Eventually([&] { return !processes().worker(2).Running(); }));
  processes().coordinator().Signal(SIGKILL);
  processes().worker(0).Signal(SIGKILL);
  Start(options);
  EXPECT_EQ(Total(Connect().OpenBook({"book"}).value()).value(), acknowledged * kRows);
}

}  // namespace

}  // namespace binfleet
