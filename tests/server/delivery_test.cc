#include <future>
#include <optional>
#include <vector>

#include "server/coordinator/delivery/backpressure.h"
#include "server/coordinator/log/memory_log.h"
#include "tests/server/fakes.h"
#include "tests/status_matchers.h"

namespace binfleet {
namespace {

constexpr uint64_t kKiB = 1 << 10;

class DeliveryTest : public testing::Test {
 protected:
  DeliveryTest() {
    for (const WorkerId worker : {1, 2}) {
      queues_.AddWorker(worker);
      queues_.Attach(worker);
      queues_.CaughtUp(worker);
    }
  }

  uint64_t Commit(BookNumber book, uint64_t bytes, WorkerId worker = 1) {
    stored_pb::Entry entry;
    entry.mutable_commit()->set_book(book);
    const uint64_t position =
        sequencer_.Append(entry, {{worker, {.changes = {MakeChange(bytes)}}}}).value();
    EXPECT_OK(sequencer_.Sync());
    return position;
  }

  std::vector<uint64_t> Deliver() {
    std::vector<uint64_t> positions;
    for (const QueuedChange& change : queues_.Take(1))
      positions.push_back(change.position.position);
    queues_.Acknowledge(1);
    return positions;
  }

  bool HasRoom(BookNumber book, uint64_t bytes) {
    return backpressure_.TryReserve({book, bytes}) != nullptr;
  }

  MemoryLog log_;
  WorkerTable workers_;
  Sequencer sequencer_{log_};
  DeliveryQueues& queues_ = sequencer_.queues();
  Backpressure backpressure_{{100 * kKiB, 400 * kKiB}, sequencer_, workers_};
};

TEST_F(DeliveryTest, APinHoldsBackOnlyItsBooksLaterChanges) {
  const uint64_t before = Commit(7, 1);
  std::optional<DeliveryQueues::ReadPin> pin(std::in_place, queues_, 7);
  EXPECT_FALSE(pin->HoldsBackChanges());
  const uint64_t after = Commit(7, 1);
  const uint64_t other = Commit(8, 1);
  EXPECT_TRUE(pin->HoldsBackChanges());
  EXPECT_THAT(Deliver(), testing::ElementsAre(before, other));
  pin.reset();
  EXPECT_THAT(Deliver(), testing::ElementsAre(after));
  EXPECT_EQ(queues_.bytes(), 0);
}

TEST_F(DeliveryTest, BlockedBooksShareHalfOfTheBacklogAndStopNoOther) {
  const DeliveryQueues::ReadPin pin(queues_, 7);
  Commit(7, 25 * kKiB);
  Commit(8, 20 * kKiB, /*worker=*/2);
  queues_.SetAway(2, true);
  EXPECT_TRUE(HasRoom(7, kKiB));
  EXPECT_FALSE(HasRoom(7, 10 * kKiB));
  EXPECT_FALSE(HasRoom(8, 10 * kKiB));
  EXPECT_TRUE(HasRoom(9, 50 * kKiB));
}

TEST_F(DeliveryTest, ALargeTaskWaitsForAnEmptyBacklogAndIsNotOvertaken) {
  Commit(7, 10 * kKiB);
  auto large = std::async(std::launch::async, [&] {
    return backpressure_.Await({7, 300 * kKiB, {}, absl::OkStatus}).status();
  });
  EXPECT_TRUE(Eventually([&] { return !HasRoom(8, kKiB); }));
  Deliver();
  EXPECT_OK(large.get());
}

TEST_F(DeliveryTest, AWaitThatIsCancelledNamesTheLimit) {
  Commit(7, 100 * kKiB);
  EXPECT_THAT(backpressure_.Await({7, kKiB, {}, [] { return absl::CancelledError("left"); }}),
              FailsWith(absl::StatusCode::kCancelled, "--backlog-limit"));
}

}  // namespace

}  // namespace binfleet
