#include <future>
#include <optional>
#include <vector>

#include "server/coordinator/delivery/backpressure.h"
#include "tests/server/fakes.h"
#include "tests/status_matchers.h"

namespace binfleet {
namespace {

using testing::ElementsAre;

constexpr uint64_t kKiB = 1 << 10;

// Book 7 has its shard at home 7 on worker 1, and so on for 8, which is on worker 2, and 9.
class QueuesFixture : public testing::Test {
 protected:
  explicit QueuesFixture(bool durable) : log_(host_.OpenLog(durable)) {
    for (const WorkerId worker : {1, 2}) queues_.AddWorker(worker);
    for (const BookNumber book : {7, 8, 9}) {
      queues_.CreateHome({book, 1}, book == 8 ? 2 : 1, book, /*loads=*/false);
    }
    for (const WorkerId worker : {1, 2}) Deliver(worker);
  }

  uint64_t Append(BookNumber book, uint64_t bytes = 1) {
    stored_pb::Entry entry;
    entry.mutable_commit()->set_book(book);
    return sequencer_.Append(entry, {{1, {.changes = {MakeChange(bytes)}}}}).value();
  }

  uint64_t Commit(BookNumber book, uint64_t bytes = 1) {
    const uint64_t position = Append(book, bytes);
    EXPECT_OK(sequencer_.Sync());
    return position;
  }

  // Those that create and drop shards have position 0.
  std::vector<uint64_t> Deliver(WorkerId worker = 1) {
    const std::vector<QueuedChange> taken = queues_.Take(worker);
    queues_.Acknowledge(worker, taken);
    std::vector<uint64_t> positions;
    positions.reserve(taken.size());
    for (const QueuedChange& change : taken) positions.push_back(change.position.position);
    return positions;
  }

  static constexpr ShardKey kSeven = {7, 1};

  FakeHost host_;
  const std::unique_ptr<CommitLog> log_;
  Sequencer sequencer_{*log_, /*max_stalled_bytes=*/10 * kKiB};
  DeliveryQueues& queues_ = sequencer_.queues();
};

class DeliveryTest : public QueuesFixture {
 protected:
  DeliveryTest() : QueuesFixture(/*durable=*/true) {}
};

TEST_F(DeliveryTest, NoChangeLeavesBeforeItIsSynced) {
  const uint64_t position = Append(7);
  EXPECT_THAT(Deliver(), testing::IsEmpty());
  ASSERT_OK(sequencer_.Sync());
  EXPECT_THAT(Deliver(), ElementsAre(position));
}

TEST_F(DeliveryTest, APinHoldsBackOnlyItsBooksLaterChanges) {
  const uint64_t before = Commit(7);
  std::optional<DeliveryQueues::ReadPin> pin(std::in_place, queues_, 7);
  EXPECT_FALSE(pin->HoldsBackChanges());
  const uint64_t after = Commit(7);
  const uint64_t other = Commit(9);
  EXPECT_TRUE(pin->HoldsBackChanges());
  EXPECT_THAT(Deliver(), ElementsAre(before, other));
  pin.reset();
  EXPECT_THAT(Deliver(), ElementsAre(after));
  EXPECT_EQ(queues_.bytes(), 0);
}

TEST_F(DeliveryTest, APauseWaitsForEarlierChangesAndHoldsBackLaterOnes) {
  const uint64_t before = Commit(7);
  EXPECT_FALSE(queues_.TryPause(kSeven, 7).has_value());
  const uint64_t after = Commit(7);
  EXPECT_THAT(Deliver(), ElementsAre(before));
  EXPECT_EQ(queues_.TryPause(kSeven, 7).value().position, before);
  EXPECT_THAT(Deliver(), testing::IsEmpty());
  queues_.Resume(kSeven, 7);
  EXPECT_THAT(Deliver(), ElementsAre(after));
}

TEST_F(DeliveryTest, AShardThatLacksMemoryGetsOnlyItsEarlierChanges) {
  const uint64_t before = Commit(7);
  queues_.SetLacksMemory(kSeven, true);
  const uint64_t after = Commit(7);
  EXPECT_THAT(Deliver(), ElementsAre(before));
  queues_.SetLacksMemory(kSeven, false);
  EXPECT_THAT(Deliver(), ElementsAre(after));
}

TEST_F(DeliveryTest, AStalledShardsChangesLeaveMemoryAndNoLaterOneOvertakesThem) {
  queues_.SetAway(1, true);
  const uint64_t dropped = Commit(7, 20 * kKiB);
  EXPECT_EQ(queues_.bytes(), 0);
  queues_.SetAway(1, false);
  const uint64_t later = Commit(7);
  EXPECT_THAT(Deliver(), testing::IsEmpty());
  const DeliveryQueues::Recovery recovery = queues_.TakeRecovery(1).value();
  EXPECT_EQ(recovery.until, dropped);
  EXPECT_EQ(recovery.must_reach.position, dropped);
  EXPECT_FALSE(queues_.TakeRecovery(1).has_value());
  queues_.FinishRecovery(recovery, {dropped}, /*complete=*/false);
  EXPECT_THAT(Deliver(), ElementsAre(later));
}

TEST_F(DeliveryTest, ANewHomeIsCreatedThenLoadedThenReplayedAndTheOldOneCountsNoMore) {
  const uint64_t saved = Commit(7);
  const uint64_t last = Commit(7);
  const std::vector<QueuedChange> in_flight = queues_.Take(1);
  queues_.ClearHome(kSeven);
  queues_.CreateHome(kSeven, 2, 20, /*loads=*/true);
  queues_.Acknowledge(1, in_flight);
  EXPECT_FALSE(queues_.AwaitApplied(kSeven, 20, {saved}, absl::ZeroDuration()));
  EXPECT_EQ(queues_.bytes(), 0);
  EXPECT_THAT(Deliver(1), ElementsAre(0));

  EXPECT_FALSE(queues_.TakeRecovery(2).has_value());
  EXPECT_THAT(Deliver(2), ElementsAre(0));
  const DeliveryQueues::Recovery load = queues_.TakeRecovery(2).value();
  EXPECT_TRUE(load.loads);
  queues_.FinishRecovery(load, {saved}, /*complete=*/false);
  const DeliveryQueues::Recovery replay = queues_.TakeRecovery(2).value();
  EXPECT_EQ(replay.after.position, saved);
  queues_.FinishRecovery(replay, {last}, /*complete=*/false);
  EXPECT_TRUE(queues_.AwaitApplied(kSeven, 20, {last}, absl::ZeroDuration()));
  EXPECT_FALSE(queues_.AwaitApplied(kSeven, 7, {last}, absl::ZeroDuration()));
}

// With no log, all changes stay in the backlog.
class BackpressureTest : public QueuesFixture {
 protected:
  BackpressureTest() : QueuesFixture(/*durable=*/false) {}

  bool HasRoom(BookNumber book, uint64_t bytes) {
    return backpressure_.TryReserve({book, bytes}) != nullptr;
  }

  std::future<absl::Status> Enqueue(Backpressure::Request request) {
    return Enqueue(std::move(request), backpressure_);
  }

  static std::future<absl::Status> Enqueue(Backpressure::Request request, Backpressure& queue) {
    const auto outcome = std::make_shared<std::promise<absl::Status>>();
    std::future<absl::Status> future = outcome->get_future();
    queue.Enqueue(std::move(request),
                  [outcome](const absl::StatusOr<Backpressure::Reservation>& room) {
                    outcome->set_value(room.status());
                  });
    return future;
  }

  Backpressure backpressure_{{100 * kKiB, 400 * kKiB}, sequencer_};
};

TEST_F(BackpressureTest, BlockedBooksShareHalfOfTheBacklogAndStopNoOther) {
  const DeliveryQueues::ReadPin pin(queues_, 7);
  Commit(7, 25 * kKiB);
  Commit(8, 20 * kKiB);
  queues_.SetAway(2, true);
  EXPECT_TRUE(HasRoom(7, kKiB));
  EXPECT_FALSE(HasRoom(7, 10 * kKiB));
  EXPECT_FALSE(HasRoom(8, 10 * kKiB));
  EXPECT_TRUE(HasRoom(9, 50 * kKiB));
}

TEST_F(BackpressureTest, ALargeTaskWaitsForAnEmptyBacklogAndIsNotOvertaken) {
  Commit(7, 10 * kKiB);
  std::future<absl::Status> large = Enqueue({7, 300 * kKiB, {}, absl::OkStatus});
  EXPECT_TRUE(Eventually([&] { return !HasRoom(8, kKiB); }));
  Deliver();
  EXPECT_OK(large.get());
}

TEST_F(BackpressureTest, ABookWaitsWhileItsWorkerHasMuchToTake) {
  Backpressure roomy({100 * kLagBytes, kLagBytes}, sequencer_);
  const auto has_room = [&](BookNumber book) { return roomy.TryReserve({book, 1}) != nullptr; };
  Commit(7, kLagBytes / 2);
  EXPECT_TRUE(has_room(7));
  Commit(7, kLagBytes / 2);
  EXPECT_FALSE(has_room(7));
  EXPECT_TRUE(has_room(9));  // Another book of that worker.
  EXPECT_THAT(Enqueue({7, 1, {}, [] { return absl::CancelledError("left"); }}, roomy).get(),
              FailsWith(absl::StatusCode::kCancelled, "still applying"));

  queues_.SetAway(1, true);  // Waiting would not help.
  EXPECT_TRUE(has_room(7));
  queues_.SetAway(1, false);
  std::future<absl::Status> waiting = Enqueue({7, 1, {}, absl::OkStatus}, roomy);
  EXPECT_THAT(queues_.Take(1), testing::SizeIs(2));
  EXPECT_OK(waiting.get());

  Commit(7, kLagBytes);  // The worker never acknowledges, although it is not away.
  EXPECT_OK(Enqueue({7, 1, {}, absl::OkStatus}, roomy).get());
}

TEST_F(BackpressureTest, AWaitThatIsCancelledNamesTheLimit) {
  Commit(7, 100 * kKiB);
  EXPECT_THAT(Enqueue({7, kKiB, {}, [] { return absl::CancelledError("left"); }}).get(),
              FailsWith(absl::StatusCode::kCancelled, "--backlog-limit"));
}

}  // namespace

}  // namespace binfleet
