#include "server/coordinator/delivery/delivery_queues.h"

#include <algorithm>
#include <utility>

#include "core/check.h"
#include "core/status.h"
#include "server/protocol/change_codec.h"

namespace binfleet {
namespace {

// A call to a worker costs as much CPU time as a small task does, so small tasks share one.
constexpr absl::Duration kGatherTime = absl::Milliseconds(5);
constexpr uint64_t kGatherBytes = uint64_t{256} << 10;

}  // namespace

template <typename Predicate>
absl::Status DeliveryQueues::AwaitUntil(const Predicate& done, const CancelCheck& check) const {
  while (true) {
    {
      const absl::MutexLock lock(&mutex_);
      if (done()) return absl::OkStatus();
      ++waiters_;
      for (const auto& [id, worker] : workers_) {
        if (worker->gathering) worker->sendable.Signal();
      }
      const MonotonicTime next_poll = MonotonicNow() + kPollInterval;
      while (!done() && MonotonicNow() < next_poll) {
        progress_.WaitWithTimeout(&mutex_, next_poll - MonotonicNow());
      }
      --waiters_;
      if (done()) return absl::OkStatus();
    }
    BF_RETURN_IF_ERROR(check());
  }
}

DeliveryQueues::ReadPin::ReadPin(DeliveryQueues& queues, BookNumber book)
    : queues_(queues), book_(book) {
  const absl::MutexLock lock(&queues_.mutex_);
  position_ = queues_.position_;
  queues_.pins_.Add(book_, position_);
}

DeliveryQueues::ReadPin::~ReadPin() {
  const absl::MutexLock lock(&queues_.mutex_);
  queues_.pins_.Remove(book_, position_);
  for (const auto& [id, worker] : queues_.workers_) queues_.Offer(*worker);
  queues_.progress_.SignalAll();
}

bool DeliveryQueues::ReadPin::HoldsBackChanges() const {
  const absl::MutexLock lock(&queues_.mutex_);
  return std::ranges::any_of(queues_.workers_, [this](const auto& worker) {
    const auto queue = worker.second->books.find(book_);
    return queue != worker.second->books.end() &&
           queue->second.back().position.position > position_;
  });
}

DeliveryQueues::CheckpointPause::CheckpointPause(DeliveryQueues& queues, WorkerId worker,
                                                 BookNumber book)
    : queues_(queues), worker_(worker), book_(book) {
  const absl::MutexLock lock(&queues_.mutex_);
  if (Worker* found = queues_.Find(worker_)) BF_CHECK(std::exchange(found->paused, book_) == 0);
}

DeliveryQueues::CheckpointPause::~CheckpointPause() {
  const absl::MutexLock lock(&queues_.mutex_);
  if (Worker* found = queues_.Find(worker_)) {
    found->paused = 0;
    queues_.Offer(*found);
  }
  queues_.progress_.SignalAll();
}

absl::Status DeliveryQueues::CheckpointPause::Await(const CancelCheck& check) const {
  const auto quiet = [this] {
    queues_.mutex_.AssertHeld();
    const Worker* worker = queues_.Find(worker_);
    return worker != nullptr && worker->caught_up && !worker->in_flight.contains(book_);
  };
  return queues_.AwaitUntil(quiet, check);
}

DeliveryQueues::Worker* DeliveryQueues::Find(WorkerId worker) const {
  const auto found = workers_.find(worker);
  return found == workers_.end() ? nullptr : found->second.get();
}

void DeliveryQueues::AddWorker(WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  workers_.try_emplace(worker, std::make_shared<Worker>());
}

void DeliveryQueues::RemoveWorker(WorkerId worker) {
  Detach(worker);
  const absl::MutexLock lock(&mutex_);
  Worker* found = Find(worker);
  if (found == nullptr) return;
  while (!found->books.empty()) ReleaseQueue(*found, found->books.begin()->first);
  BF_CHECK(found->bytes == 0);
  workers_.erase(worker);
  progress_.SignalAll();
}

void DeliveryQueues::Detach(WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  Worker* found = Find(worker);
  if (found == nullptr) return;
  found->attached = found->caught_up = false;
  found->sendable.Signal();
  ReleaseInFlight(*found);
  Offer(*found);
}

void DeliveryQueues::Attach(WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  Worker* found = Find(worker);
  BF_CHECK(found != nullptr && !found->attached);
  found->attached = true;
  found->away = false;
}

std::map<BookNumber, LogPosition> DeliveryQueues::FirstQueued(WorkerId worker) const {
  const absl::MutexLock lock(&mutex_);
  std::map<BookNumber, LogPosition> firsts;
  for (const auto& [book, queue] : workers_.at(worker)->books) {
    firsts[book] = queue.front().position;
  }
  return firsts;
}

void DeliveryQueues::CaughtUp(WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  if (Worker* found = Find(worker)) found->caught_up = found->attached;
  progress_.SignalAll();
}

bool DeliveryQueues::IsReplaying(WorkerId worker) const {
  const absl::MutexLock lock(&mutex_);
  const Worker* found = Find(worker);
  return found != nullptr && found->attached && !found->caught_up;
}

void DeliveryQueues::SetAway(WorkerId worker, bool away) {
  const absl::MutexLock lock(&mutex_);
  if (Worker* found = Find(worker)) found->away = away;
}

void DeliveryQueues::Enqueue(uint64_t position,
                             std::map<WorkerId, std::vector<QueuedChange>> changes) {
  const absl::MutexLock lock(&mutex_);
  BF_CHECK(position > position_);
  position_ = position;
  for (auto& own : changes) {
    Worker* worker = Find(own.first);
    if (worker == nullptr) continue;
    for (QueuedChange& change : own.second) {
      const uint64_t bytes = Footprint(*change.bytes);
      worker->bytes += bytes;
      book_bytes_[change.book] += bytes;
      bytes_ += bytes;
      worker->books[change.book].push_back(std::move(change));
    }
    if (position <= synced_) Offer(*worker);
  }
}

void DeliveryQueues::SetSynced(uint64_t position) {
  const absl::MutexLock lock(&mutex_);
  if (position <= synced_) return;
  synced_ = position;
  for (const auto& [id, worker] : workers_) Offer(*worker);
}

void DeliveryQueues::ForgetBook(BookNumber book) {
  const absl::MutexLock lock(&mutex_);
  for (const auto& [id, worker] : workers_) ReleaseQueue(*worker, book);
}

bool DeliveryQueues::MaySend(const QueuedChange& change) const {
  const uint64_t position = change.position.position;
  return position <= synced_ && (change.drop || pins_.Allow(change.book, position));
}

bool DeliveryQueues::ShouldGather(const Worker& worker) const {
  return waiters_ == 0 && worker.bytes < kGatherBytes && MonotonicNow() < worker.gather_until;
}

void DeliveryQueues::Offer(Worker& worker) {
  if (worker.books.empty()) return;
  if (worker.attached && worker.gathering && ShouldGather(worker)) return;
  if (worker.attached) return worker.sendable.Signal();
  for (auto queue = worker.books.begin(); queue != worker.books.end();) {
    auto& [book, changes] = *queue;
    for (; !changes.empty() && MaySend(changes.front()); changes.pop_front()) {
      Release(worker, book, Footprint(*changes.front().bytes));
    }
    queue = changes.empty() ? worker.books.erase(queue) : std::next(queue);
  }
}

// Oldest first across books too, so that a worker frees memory before it reserves it again.
DeliveryQueues::QueuesByBook::iterator DeliveryQueues::OldestSendable(Worker& worker) const {
  auto oldest = worker.books.end();
  for (auto queue = worker.books.begin(); queue != worker.books.end(); ++queue) {
    const QueuedChange& change = queue->second.front();
    if (MaySend(change) && (change.book != worker.paused || change.drop) &&
        (oldest == worker.books.end() || change.position < oldest->second.front().position)) {
      oldest = queue;
    }
  }
  return oldest;
}

std::vector<QueuedChange> DeliveryQueues::Take(WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  std::vector<QueuedChange> taken;
  while (workers_.contains(worker) && workers_[worker]->attached) {
    const std::shared_ptr<Worker> found = workers_[worker];
    BF_CHECK(found->in_flight.empty());
    if (ShouldGather(*found)) {
      found->gathering = true;
      found->sendable.WaitWithTimeout(&mutex_, found->gather_until - MonotonicNow());
      found->gathering = false;
      continue;
    }
    for (uint64_t total = 0; total < kDeliveryBytes;) {
      const auto queue = OldestSendable(*found);
      if (queue == found->books.end()) break;
      const QueuedChange& change = taken.emplace_back(std::move(queue->second.front()));
      const uint64_t bytes = Footprint(*change.bytes);
      const InFlight first = {change.position.position};
      found->in_flight.try_emplace(change.book, first).first->second.bytes += bytes;
      total += bytes;
      queue->second.pop_front();
      if (queue->second.empty()) found->books.erase(queue);
    }
    if (!taken.empty()) {
      found->gather_until = MonotonicNow() + kGatherTime;
      break;
    }
    found->sendable.Wait(&mutex_);
  }
  return taken;
}

void DeliveryQueues::Acknowledge(WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  if (Worker* found = Find(worker)) ReleaseInFlight(*found);
}

void DeliveryQueues::ReleaseInFlight(Worker& worker) {
  for (const auto& [book, sent] : std::exchange(worker.in_flight, {})) {
    Release(worker, book, sent.bytes);
  }
}

void DeliveryQueues::ReleaseQueue(Worker& worker, BookNumber book) {
  const auto queue = worker.books.extract(book);
  if (queue.empty()) return;
  for (const QueuedChange& change : queue.mapped()) Release(worker, book, Footprint(*change.bytes));
}

void DeliveryQueues::Release(Worker& worker, BookNumber book, uint64_t bytes) {
  BF_CHECK(worker.bytes >= bytes && book_bytes_[book] >= bytes);
  worker.bytes -= bytes;
  if ((book_bytes_[book] -= bytes) == 0) book_bytes_.erase(book);
  bytes_ -= bytes;
  progress_.SignalAll();
}

bool DeliveryQueues::HasApplied(WorkerId worker, BookNumber book, uint64_t position) const {
  const Worker* found = Find(worker);
  if (found == nullptr) return true;
  if (!found->caught_up) return false;
  if (const auto sent = found->in_flight.find(book); sent != found->in_flight.end()) {
    return sent->second.first_position > position;
  }
  const auto queue = found->books.find(book);
  return queue == found->books.end() || queue->second.front().position.position > position;
}

absl::Status DeliveryQueues::AwaitApplied(WorkerId worker, BookNumber book, uint64_t position,
                                          const CancelCheck& check) const {
  const auto applied = [&] {
    mutex_.AssertHeld();
    return HasApplied(worker, book, position);
  };
  return AwaitUntil(applied, check);
}

bool DeliveryQueues::IsApplied(WorkerId worker, BookNumber book, uint64_t position) const {
  const absl::MutexLock lock(&mutex_);
  return HasApplied(worker, book, position);
}

void DeliveryQueues::AwaitProgress(absl::Duration timeout) const {
  const absl::MutexLock lock(&mutex_);
  progress_.WaitWithTimeout(&mutex_, timeout);
}

uint64_t DeliveryQueues::BytesFor(WorkerId worker) const {
  const absl::MutexLock lock(&mutex_);
  const Worker* found = Find(worker);
  return found == nullptr ? 0 : found->bytes;
}

std::map<BookNumber, uint64_t> DeliveryQueues::BlockedBooks() const {
  const absl::MutexLock lock(&mutex_);
  std::map<BookNumber, uint64_t> blocked;
  for (const BookNumber book : pins_.Books()) blocked[book] = 0;
  for (const auto& [id, worker] : workers_) {
    if (worker->paused != 0) blocked[worker->paused] = 0;
    // A worker that is replaying the log takes nothing from its queues either.
    if (!worker->away && (worker->caught_up || !worker->attached)) continue;
    for (const auto& [book, queue] : worker->books) blocked[book] = 0;
    for (const auto& [book, sent] : worker->in_flight) blocked[book] = 0;
  }
  for (auto& [book, bytes] : blocked) {
    if (const auto found = book_bytes_.find(book); found != book_bytes_.end()) {
      bytes = found->second;
    }
  }
  return blocked;
}

}  // namespace binfleet
