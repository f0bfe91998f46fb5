#include "server/coordinator/journal.h"

#include <utility>

#include "core/status.h"
#include "proto/column_codec.h"

namespace binfleet {

uint64_t Footprint(const wire::Change& change) {
  constexpr uint64_t kOverhead = 256;  // Protobuf's objects around the bytes.
  return change.ByteSizeLong() + kOverhead;
}

template <typename Predicate>
absl::Status Journal::AwaitProgress(const Predicate& done, const KeepWaiting& wait) const {
  while (true) {
    {
      const absl::MutexLock lock(&mutex_);
      const absl::Time next_poll = absl::Now() + kPollInterval;
      do {
        if (done()) return absl::OkStatus();
      } while (!progress_.WaitWithDeadline(&mutex_, next_poll));
    }
    BF_RETURN_IF_ERROR(wait());
  }
}

Journal::Hold::Hold(Journal& journal, BookNumber book) : journal_(journal), book_(book) {
  const absl::MutexLock lock(&journal_.mutex_);
  position_ = journal_.position_;
  journal_.holds_.emplace(book_, position_);
}

Journal::Hold::~Hold() {
  const absl::MutexLock lock(&journal_.mutex_);
  journal_.holds_.erase(journal_.holds_.find({book_, position_}));
  for (const auto& [worker, queue] : journal_.queues_) queue->offered.Signal();
}

absl::Status Journal::Hold::Await(WorkerId worker, const KeepWaiting& wait) const {
  const auto applied = [&] {
    journal_.mutex_.AssertHeld();
    return journal_.HasApplied(worker, book_, position_);
  };
  return journal_.AwaitProgress(applied, wait);
}

bool Journal::HasApplied(WorkerId worker, BookNumber book, uint64_t position) const {
  const auto found = queues_.find(worker);
  if (found == queues_.end()) return true;
  const Queue& queue = *found->second;
  if (const auto taken = queue.taken.find(book); taken != queue.taken.end()) {
    return taken->second.first_position > position;
  }
  const auto lane = queue.lanes.find(book);
  return lane == queue.lanes.end() || lane->second.front().position() > position;
}

void Journal::AddWorker(WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  queues_[worker] = std::make_shared<Queue>();
}

void Journal::RemoveWorker(WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  const auto removed = queues_.extract(worker);
  if (removed.empty()) return;
  for (const auto& [book, lane] : removed.mapped()->lanes) Forget(lane);
  for (const auto& [book, taken] : removed.mapped()->taken) Shrink(book, taken.bytes);
  removed.mapped()->offered.Signal();
}

bool Journal::HasRoom(BookNumber book) const {
  uint64_t flowing = backlog_bytes_;
  for (auto hold = holds_.begin(); hold != holds_.end();
       hold = holds_.lower_bound({hold->first + 1, 0})) {
    const auto held = book_bytes_.find(hold->first);
    const uint64_t bytes = held == book_bytes_.end() ? 0 : held->second;
    if (hold->first == book) return bytes < backlog_limit_;
    flowing -= bytes;
  }
  return flowing < backlog_limit_;
}

absl::Status Journal::AwaitRoom(BookNumber book, const KeepWaiting& wait) const {
  const auto has_room = [this, book] {
    mutex_.AssertHeld();
    return HasRoom(book);
  };
  return AwaitProgress(has_room, wait);
}

void Journal::Append(BookNumber book, Changes changes) {
  const absl::MutexLock lock(&mutex_);
  AppendLocked(book, std::move(changes));
}

void Journal::AppendLocked(BookNumber book, Changes&& changes) {
  ++position_;
  for (auto& [worker, parts] : changes) {
    const auto found = queues_.find(worker);
    if (found == queues_.end()) continue;
    Queue& queue = *found->second;
    uint32_t part = 0;
    for (wire::Change& change : parts) {
      change.set_book(book);
      change.set_position(position_);
      change.set_part(part++);
      const uint64_t bytes = Footprint(change);
      book_bytes_[book] += bytes;
      backlog_bytes_ += bytes;
      queue.lanes[book].push_back(std::move(change));
    }
    queue.offered.Signal();
  }
}

void Journal::Drop(BookNumber book, const std::set<WorkerId>& workers) {
  const absl::MutexLock lock(&mutex_);
  for (const auto& [worker, queue] : queues_) {
    const auto lane = queue->lanes.extract(book);
    if (!lane.empty()) Forget(lane.mapped());
  }
  Changes changes;
  for (const WorkerId worker : workers) changes[worker].emplace_back().mutable_drop();
  AppendLocked(book, std::move(changes));
}

bool Journal::MayGo(const wire::Change& change) const {
  const auto oldest = holds_.lower_bound({change.book(), 0});
  return change.has_drop() || oldest == holds_.end() || oldest->first != change.book() ||
         change.position() <= oldest->second;
}

// Oldest first across books too, so that memory is freed before it is reserved again.
Journal::Lanes::iterator Journal::OldestLane(Queue& queue) const {
  auto oldest = queue.lanes.end();
  for (auto lane = queue.lanes.begin(); lane != queue.lanes.end(); ++lane) {
    const wire::Change& change = lane->second.front();
    if (MayGo(change) &&
        (oldest == queue.lanes.end() || change.position() < oldest->second.front().position())) {
      oldest = lane;
    }
  }
  return oldest;
}

std::optional<wire::ApplyRequest> Journal::Take(WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  wire::ApplyRequest request;
  while (queues_.contains(worker)) {
    const std::shared_ptr<Queue> queue = queues_[worker];
    for (uint64_t total = 0; total < kBatchBytes;) {
      const auto lane = OldestLane(*queue);
      if (lane == queue->lanes.end()) break;
      wire::Change& change = lane->second.front();
      const uint64_t bytes = Footprint(change);
      queue->taken.try_emplace(change.book(), Taken{change.position()}).first->second.bytes +=
          bytes;
      total += bytes;
      *request.add_changes() = std::move(change);
      lane->second.pop_front();
      if (lane->second.empty()) queue->lanes.erase(lane);
    }
    if (!request.changes().empty()) return request;
    queue->offered.Wait(&mutex_);
  }
  return std::nullopt;
}

void Journal::Acknowledge(WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  const auto found = queues_.find(worker);
  if (found == queues_.end()) return;
  for (const auto& [book, taken] : std::exchange(found->second->taken, {}))
    Shrink(book, taken.bytes);
}

void Journal::Forget(const std::deque<wire::Change>& lane) {
  for (const wire::Change& change : lane) Shrink(change.book(), Footprint(change));
}

void Journal::Shrink(BookNumber book, uint64_t bytes) {
  if ((book_bytes_[book] -= bytes) == 0) book_bytes_.erase(book);
  backlog_bytes_ -= bytes;
  progress_.SignalAll();
}

uint64_t Journal::backlog_bytes() const {
  const absl::MutexLock lock(&mutex_);
  return backlog_bytes_;
}

}  // namespace binfleet
