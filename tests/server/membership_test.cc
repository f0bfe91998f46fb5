#include <memory>
#include <optional>

#include "proto/spec_codec.h"
#include "server/coordinator/admin/membership_manager.h"
#include "server/coordinator/log/durable_log.h"
#include "server/coordinator/log/memory_log.h"
#include "server/protocol/heartbeat.h"
#include "tests/disk/memory_disks.h"
#include "tests/server/fakes.h"
#include "tests/status_matchers.h"

namespace binfleet {
namespace {

constexpr absl::Duration kWorkerTimeout = absl::Seconds(20);
constexpr uint64_t kMaxAwayBytes = 1 << 20;

class MembershipTest : public testing::Test {
 protected:
  void Start(bool durable) {
    if (durable) {
      log_ = DurableLog::Open(disks_.directory(0), {64 << 20, absl::Hours(1)}).value();
    } else {
      log_ = std::make_unique<MemoryLog>();
    }
    catalog_.emplace(workers_, sequencer_.emplace(*log_));
    const auto connect = [this](const std::string& /*address*/) {
      return std::make_unique<FakeWorkerClient>(worker_);
    };
    manager_.emplace(MembershipManager::Options{kWorkerTimeout, kMaxAwayBytes, connect}, workers_,
                     *sequencer_, *catalog_);
    request_.set_protocol(kWorkerProtocol);
    request_.mutable_profile()->set_address("worker.invalid:1");
    request_.mutable_profile()->set_durable(durable);
    membership_ = Register().value().membership();

    v1::CreateBookRequest booking;
    booking.set_name("b");
    *booking.add_histograms() = ToProto(Booking{"h", {{Axis::Regular("x", 1, 0, 1)}}});
    book_ = catalog_->Create(booking).value();
    BookState::Locked(*book_)->tiles.Add(0, membership_.worker(), TileSet(), 0);
  }

  absl::StatusOr<worker_pb::Welcome> Register() {
    request_.set_incarnation(request_.incarnation() + 1);
    return manager_->Register(request_);
  }

  void PassInSilence(absl::Duration time) {
    for (; time > absl::ZeroDuration(); time -= kHeartbeatInterval) {
      clock_.Advance(kHeartbeatInterval);
      manager_->Sweep();
    }
  }

  uint64_t Commit(size_t bytes) {
    Delivery delivery = {last_, {MakeChange(bytes)}};
    log_->AddFrame(delivery.changes[0], delivery.frames);
    stored_pb::Entry entry;
    entry.mutable_commit()->set_book(book_->number());
    last_.position = sequencer_->Append(entry, {{membership_.worker(), delivery}}).value();
    EXPECT_OK(sequencer_->Sync());
    return last_.position;
  }

  FakeClock clock_;
  FakeWorker worker_;
  MemoryDisks disks_{{DiskState()}};
  std::unique_ptr<CommitLog> log_;
  WorkerTable workers_{clock_};
  std::optional<Sequencer> sequencer_;
  std::optional<BookCatalog> catalog_;
  std::optional<MembershipManager> manager_;
  worker_pb::RegisterRequest request_;
  worker_pb::Membership membership_;
  BookPtr book_;
  LogPosition last_;
};

TEST_F(MembershipTest, InMemoryASilentWorkerIsAwayAndThenLostWithItsCells) {
  Start(/*durable=*/false);
  PassInSilence(kWorkerTimeout - absl::Seconds(1));
  EXPECT_TRUE(workers_.Find(membership_.worker())->away());
  EXPECT_OK(book_->health());
  PassInSilence(absl::Seconds(2));
  EXPECT_THAT(book_->health(), FailsWith(absl::StatusCode::kDataLoss, "out of reach for 20s"));
  EXPECT_THAT(manager_->Heartbeat(membership_),
              FailsWith(absl::StatusCode::kFailedPrecondition, "ended"));
}

TEST_F(MembershipTest, TheCoordinatorsOwnPauseIsNotHeldAgainstItsWorkers) {
  Start(/*durable=*/false);
  clock_.Advance(absl::Hours(1));
  manager_->Sweep();
  EXPECT_FALSE(workers_.Find(membership_.worker())->away());
}

TEST_F(MembershipTest, RegisteringTwiceGivesOneMembershipAndAnUnreachableWorkerNone) {
  Start(/*durable=*/false);
  EXPECT_TRUE(IsSame(manager_->Register(request_)->membership(), membership_));
  worker_.reachable = false;
  EXPECT_THAT(Register(), FailsWith(absl::StatusCode::kUnavailable, "cannot call this worker"));
  EXPECT_OK(manager_->Heartbeat(membership_));
}

TEST_F(MembershipTest, ADurableWorkerStaysUntilItIsRetired) {
  Start(/*durable=*/true);
  EXPECT_THAT(manager_->Retire(membership_.worker()),
              FailsWith(absl::StatusCode::kFailedPrecondition, "not away"));
  PassInSilence(5 * kWorkerTimeout);
  EXPECT_OK(book_->health());
  EXPECT_THAT(manager_->Retire(membership_.worker()).value(), testing::ElementsAre("b"));
}

TEST_F(MembershipTest, AnAbsentWorkersChangesLeaveMemoryAndComeBackFromTheLog) {
  Start(/*durable=*/true);
  worker_.reachable = false;
  std::vector<uint64_t> positions = {Commit(kMaxAwayBytes), Commit(10)};
  PassInSilence(2 * kAwayAfter);
  positions.push_back(Commit(10));
  EXPECT_EQ(sequencer_->queues().bytes(), 0);

  std::optional<DeliveryQueues::ReadPin> pin(std::in_place, sequencer_->queues(), book_->number());
  const uint64_t after_the_cut = Commit(10);
  worker_.reachable = true;
  EXPECT_EQ(Register()->membership().worker(), membership_.worker());
  ASSERT_OK(pin->Await(membership_.worker(), WaitAtMost(absl::Minutes(1), absl::AbortedError(""))));
  EXPECT_EQ(worker_.positions(), positions);
  pin.reset();
  positions.push_back(after_the_cut);
  EXPECT_TRUE(Eventually([&] { return worker_.positions() == positions; }));
}

}  // namespace

}  // namespace binfleet
