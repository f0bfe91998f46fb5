#include <array>
#include <deque>
#include <random>
#include <string>

#include "server/storage/spill_file.h"
#include "tests/status_matchers.h"

namespace binfleet {
namespace {

TEST(SpillFileTest, QueuesThatShareItGiveBackWhatTheyTookAndKeepToItsLimit) {
  constexpr uint64_t kLimit = 4 << 20;
  SpillFile file(testing::TempDir(), kLimit);
  {
    std::mt19937 random(5);
    std::array<SpillQueue, 2> queues = {SpillQueue(file), SpillQueue(file)};
    std::array<std::deque<std::string>, 2> expected;
    int refusals = 0;
    for (int step = 0; step < 600; ++step) {
      const size_t which = random() % 2;
      if (random() % 5 < 2 && !expected[which].empty()) {
        ASSERT_EQ(queues[which].Pop().value(), expected[which].front());
        expected[which].pop_front();
        continue;
      }
      std::string bytes(random() % 3 * (random() % 300'000), static_cast<char>(step));
      if (!bytes.empty()) bytes[random() % bytes.size()] = '!';
      if (const absl::Status status = queues[which].Push(bytes); status.ok()) {
        expected[which].push_back(bytes);
      } else {
        ASSERT_THAT(status, FailsWith(absl::StatusCode::kUnavailable, "--spill-limit"));
        ++refusals;
      }
      ASSERT_LE(file.bytes(), kLimit);
    }
    EXPECT_GT(refusals, 0);
  }
  EXPECT_EQ(file.bytes(), 0);
}

}  // namespace

}  // namespace binfleet
