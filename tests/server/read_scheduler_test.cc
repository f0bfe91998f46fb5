#include <atomic>
#include <future>

#include "absl/synchronization/notification.h"
#include "core/status.h"
#include "server/coordinator/query/read_scheduler.h"
#include "tests/server/fakes.h"
#include "tests/status_matchers.h"

namespace binfleet {
namespace {

constexpr uint64_t kMiB = 1 << 20;

ReadScheduler::Read ReadOf(BookNumber book,
                           std::function<absl::Status(ReadScheduler::Ticket&)> run) {
  return {book, absl::OkStatus, absl::InfiniteDuration(), std::move(run)};
}

TEST(ReadSchedulerTest, LargeReadsKeepToTheBudgetAndSmallOnesPassThem) {
  absl::Notification release;
  std::atomic<int> running = 0;
  std::atomic<int> done = 0;
  ReadScheduler scheduler(100 * kMiB);
  ReadScheduler::Read large = ReadOf(1, [&](ReadScheduler::Ticket& ticket) {
    BF_RETURN_IF_ERROR(ticket.Reserve(40 * kMiB));
    EXPECT_LE(++running, 2);
    release.WaitForNotification();
    --running;
    return absl::OkStatus();
  });
  large.done = [&](const absl::Status& status) { done += status.ok() ? 1 : 0; };
  for (int i = 0; i < 100; ++i) scheduler.Submit(large);
  EXPECT_TRUE(Eventually([&] { return running == 2; }));
  EXPECT_OK(scheduler.RunAndWait(ReadOf(1, [](auto& ticket) { return ticket.Reserve(1000); })));
  release.Notify();
  EXPECT_TRUE(Eventually([&] { return done == 100; }));
  EXPECT_EQ(scheduler.reserved_bytes(), 0);
}

TEST(ReadSchedulerTest, AReadAboveTheBudgetRunsAloneOrIsRefused) {
  ReadScheduler scheduler(100 * kMiB);
  EXPECT_OK(
      scheduler.RunAndWait(ReadOf(1, [](auto& ticket) { return ticket.Reserve(200 * kMiB); })));
  EXPECT_THAT(
      scheduler.RunAndWait(ReadOf(1, [](auto& ticket) { return ticket.Reserve(kMiB * kMiB); })),
      FailsWith(absl::StatusCode::kResourceExhausted, "--read-memory"));
}

TEST(ReadSchedulerTest, APostponedReadEndsWithItsCause) {
  ReadScheduler scheduler(kMiB);
  ReadScheduler::Read read =
      ReadOf(1, [](auto& ticket) { return ticket.Postpone(absl::UnavailableError("2 is away")); });
  read.worker_timeout = absl::Milliseconds(150);
  EXPECT_THAT(scheduler.RunAndWait(read), FailsWith(absl::StatusCode::kUnavailable, "2 is away"));
  read.worker_timeout = absl::InfiniteDuration();
  read.check = [] { return absl::DeadlineExceededError(""); };
  EXPECT_THAT(scheduler.RunAndWait(read),
              FailsWith(absl::StatusCode::kDeadlineExceeded, "2 is away"));
}

}  // namespace

}  // namespace binfleet
