#include "server/coordinator/delivery/backpressure.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/check.h"
#include "core/status.h"

namespace binfleet {

Backpressure::Backpressure(Limits limits, const Sequencer& sequencer)
    : limits_(limits), sequencer_(sequencer), thread_([this] {
        // The timeout covers the log's truncation, which the queues do not signal.
        while (ServeWaiters()) sequencer_.queues().AwaitProgress(kPollInterval / 10);
      }) {}

Backpressure::~Backpressure() {
  const absl::MutexLock lock(&mutex_);
  BF_CHECK(waiters_.empty());
  stopping_ = true;
}

Backpressure::Usage Backpressure::MeasureUsage() const {
  Usage usage = {sequencer_.queues().BlockedBooks()};
  for (const auto& [book, bytes] : usage.blocked_books) {
    const auto reserved = reserved_.find(book);
    usage.blocked += bytes + (reserved == reserved_.end() ? 0 : reserved->second);
  }
  const uint64_t total = sequencer_.queues().bytes() + reserved_bytes_;
  usage.flowing = total - std::min(total, usage.blocked);
  return usage;
}

bool Backpressure::LogHasRoom(const Request& request, double fullness) const {
  fullness += static_cast<double>(reserved_bytes_) / static_cast<double>(limits_.log_bytes);
  return fullness < 7.0 / 8 || (fullness < 1 && request.is_savable());
}

bool Backpressure::BacklogHasRoom(const Request& request, const Usage& usage) const {
  const uint64_t limit = limits_.backlog_bytes;
  const uint64_t total = usage.blocked + usage.flowing;
  if (total > 0 && total + request.bytes > limit + limits_.task_bytes) return false;
  if (usage.blocked_books.contains(request.book)) {
    return usage.blocked == 0 || usage.blocked + request.bytes <= limit / 2;
  }
  return usage.flowing == 0 ||
         usage.flowing + request.bytes <= limit - std::min(usage.blocked, limit / 2);
}

const char* Backpressure::CauseOfWait(const Request& request) const {
  if (!LogHasRoom(request, sequencer_.log().fullness())) {
    return "the log has reached the coordinator's --journal-limit";
  }
  if (sequencer_.queues().Lags(request.book)) return "a worker is still applying earlier tasks";
  return "the backlog has reached the coordinator's --backlog-limit";
}

Backpressure::Reservation Backpressure::Reserve(const Request& request) {
  reserved_[request.book] += request.bytes;
  reserved_bytes_ += request.bytes;
  return {this, [this, book = request.book, bytes = request.bytes](const void* /*self*/) {
            const absl::MutexLock lock(&mutex_);
            reserved_bytes_ -= bytes;
            if ((reserved_[book] -= bytes) == 0) reserved_.erase(book);
          }};
}

Backpressure::Reservation Backpressure::TryReserve(const Request& request) {
  const absl::MutexLock lock(&mutex_);
  if (flowing_task_waits_ || !LogHasRoom(request, sequencer_.log().fullness())) return nullptr;
  if (sequencer_.queues().Lags(request.book)) return nullptr;
  const uint64_t total = sequencer_.queues().bytes() + reserved_bytes_ + request.bytes;
  const bool room = total <= limits_.backlog_bytes / 2 || BacklogHasRoom(request, MeasureUsage());
  return room ? Reserve(request) : nullptr;
}

void Backpressure::Enqueue(Request request, Done done) {
  const absl::MutexLock lock(&mutex_);
  waiters_.push_back({std::move(request), std::move(done)});
}

bool Backpressure::ServeWaiters() {
  const auto has_work = [this] {
    mutex_.AssertReaderHeld();
    return stopping_ || !waiters_.empty();
  };
  std::vector<std::pair<Done, absl::StatusOr<Reservation>>> served;
  std::vector<std::list<Waiter>::iterator> to_poll;
  {
    const absl::MutexLock lock(&mutex_, absl::Condition(&has_work));
    if (stopping_) return false;
    const bool poll = MonotonicNow() >= next_poll_;
    if (poll) next_poll_ = MonotonicNow() + kPollInterval;
    const double fullness = sequencer_.log().fullness();
    Usage usage = MeasureUsage();
    std::map<BookNumber, bool> lagging;
    flowing_task_waits_ = false;
    for (auto waiter = waiters_.begin(); waiter != waiters_.end();) {
      const Request& request = waiter->request;
      const bool blocked = usage.blocked_books.contains(request.book);
      const auto [lags, is_new] = lagging.try_emplace(request.book);
      if (is_new) lags->second = sequencer_.queues().Lags(request.book);
      const bool its_turn =
          !lags->second && (blocked || !flowing_task_waits_) && LogHasRoom(request, fullness);
      if (its_turn && BacklogHasRoom(request, usage)) {
        (blocked ? usage.blocked : usage.flowing) += request.bytes;
        served.emplace_back(std::move(waiter->done), Reserve(request));
        waiter = waiters_.erase(waiter);
        continue;
      }
      flowing_task_waits_ = flowing_task_waits_ || (its_turn && !blocked && usage.flowing > 0);
      if (poll) to_poll.push_back(waiter);
      ++waiter;
    }
  }
  // A check may take its book's lock. Only this thread removes waiters, so the iterators stay
  // valid.
  for (const auto waiter : to_poll) {
    const absl::Status status = waiter->request.check();
    if (status.ok()) continue;
    const absl::MutexLock lock(&mutex_);
    served.emplace_back(std::move(waiter->done), Annotate(status, CauseOfWait(waiter->request)));
    waiters_.erase(waiter);
    flowing_task_waits_ = flowing_task_waits_ && !waiters_.empty();
  }
  for (auto& [done, outcome] : served) done(std::move(outcome));
  return true;
}

}  // namespace binfleet
