#include "server/coordinator/delivery/delivery_queues.h"

#include <algorithm>
#include <utility>

#include "core/status.h"
#include "server/protocol/change_codec.h"

namespace binfleet {

template <typename Predicate>
absl::Status Journal::AwaitProgress(const Predicate& done, const CancelCheck& wait) const {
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

ReadPin::Hold(Journal& journal, BookNumber book) : journal_(journal), book_(book) {
  const absl::MutexLock lock(&journal_.mutex_);
  position_ = journal_.position_;
  journal_.holds_.emplace(book_, position_);
}

ReadPin::~Hold() {
  const absl::MutexLock lock(&journal_.mutex_);
  journal_.holds_.erase(journal_.holds_.find({book_, position_}));
  for (const auto& [worker, queue] : journal_.queues_) queue->offered.Signal();
}

absl::Status ReadPin::Await(WorkerId worker, const CancelCheck& wait) const {
  return journal_.AwaitApplied(worker, book_, position_, wait);
}

absl::Status ReadPin::CheckHarmless(absl::Duration limit) const {
  const DurableLog* archive = journal_.archive_;
  if (archive == nullptr || std::min(archive->FullFor(), absl::Now() - made_) < limit) {
    return absl::OkStatus();
  }
  const absl::MutexLock lock(&journal_.mutex_);
  if (!journal_.book_bytes_.contains(book_)) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      "this read has kept the journal at the coordinator's --journal-limit for longer than its "
      "--read-timeout; read faster or while nothing fills, or raise the limit");
}

CheckpointPause::Pause(Journal& journal, WorkerId worker, BookNumber book)
    : journal_(journal), worker_(worker), book_(book) {
  const absl::MutexLock lock(&journal_.mutex_);
  if (Queue* queue = journal_.Find(worker_)) queue->paused = book_;
}

CheckpointPause::~Pause() {
  const absl::MutexLock lock(&journal_.mutex_);
  if (Queue* queue = journal_.Find(worker_)) {
    queue->paused = 0;
    queue->offered.Signal();
  }
}

absl::Status CheckpointPause::Await(const CancelCheck& wait) const {
  const auto quiet = [this] {
    journal_.mutex_.AssertHeld();
    const Queue* queue = journal_.Find(worker_);
    return queue != nullptr && queue->caught_up && !queue->taken.contains(book_);
  };
  return journal_.AwaitProgress(quiet, wait);
}

Journal::Journal(uint64_t backlog_limit, DurableLog* archive)
    : backlog_limit_(backlog_limit), archive_(archive) {
  if (archive != nullptr) position_ = synced_ = archive->journal().position();
}

Journal::Queue* Journal::Find(WorkerId worker) const {
  const auto found = queues_.find(worker);
  return found == queues_.end() ? nullptr : found->second.get();
}

bool Journal::HasApplied(WorkerId worker, BookNumber book, uint64_t position) const {
  const Queue* queue = Find(worker);
  if (queue == nullptr) return true;
  if (!queue->caught_up) return false;
  if (const auto taken = queue->taken.find(book); taken != queue->taken.end()) {
    return taken->second.first_position > position;
  }
  const auto lane = queue->lanes.find(book);
  return lane == queue->lanes.end() || lane->second.front().position() > position;
}

absl::Status Journal::AwaitApplied(WorkerId worker, BookNumber book, uint64_t position,
                                   const CancelCheck& wait) const {
  const auto applied = [&] {
    mutex_.AssertHeld();
    return HasApplied(worker, book, position);
  };
  return AwaitProgress(applied, wait);
}

void Journal::AddWorker(WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  queues_[worker] = std::make_shared<Queue>();
}

void Journal::RemoveWorker(WorkerId worker) {
  Detach(worker);
  const absl::MutexLock lock(&mutex_);
  const auto removed = queues_.extract(worker);
  if (removed.empty()) return;
  for (const auto& [book, lane] : removed.mapped()->lanes) Release(lane);
}

std::map<BookNumber, LogPosition> Journal::Attach(WorkerId worker) {
  const absl::MutexLock appending(&append_mutex_);
  const absl::MutexLock lock(&mutex_);
  Queue& queue = *queues_.at(worker);
  queue.attached = true;
  std::map<BookNumber, LogPosition> firsts;
  for (const auto& [book, lane] : queue.lanes) firsts[book] = LogPosition::Of(lane.front());
  return firsts;
}

void Journal::CaughtUp(WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  if (Queue* queue = Find(worker)) queue->caught_up = queue->attached;
  progress_.SignalAll();
}

void Journal::Detach(WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  Queue* queue = Find(worker);
  if (queue == nullptr) return;
  queue->attached = queue->caught_up = false;
  ReleaseTaken(*queue);
  queue->offered.Signal();
}

bool Journal::HasRoom(BookNumber book) const {
  if (backlog_bytes_ < backlog_limit_) return true;
  std::set<BookNumber> waiting;
  for (const auto& [held, position] : holds_) waiting.insert(held);
  for (const auto& [worker, queue] : queues_) waiting.insert(queue->paused);
  uint64_t flowing = backlog_bytes_;
  for (const BookNumber other : waiting) {
    const auto found = book_bytes_.find(other);
    const uint64_t bytes = found == book_bytes_.end() ? 0 : found->second;
    if (other == book) return bytes < backlog_limit_;
    flowing -= bytes;
  }
  return flowing < backlog_limit_;
}

absl::Status Journal::AwaitRoom(BookNumber book, const CancelCheck& wait) const {
  const auto has_room = [this, book] {
    mutex_.AssertHeld();
    return HasRoom(book);
  };
  BF_RETURN_IF_ERROR(Annotate(AwaitProgress(has_room, wait),
                              "the backlog has reached the coordinator's --backlog-limit"));
  while (archive_ != nullptr && archive_->full()) {
    absl::SleepFor(kPollInterval / 5);
    BF_RETURN_IF_ERROR(
        Annotate(wait(), "the journal has reached the coordinator's --journal-limit"));
  }
  return absl::OkStatus();
}

std::string Journal::Frames(std::span<const worker_pb::Change> changes) const {
  std::string frames;
  if (archive_ == nullptr) return frames;
  uint64_t bytes = 0;
  for (const worker_pb::Change& change : changes) bytes += Footprint(change);
  frames.reserve(bytes);
  for (const worker_pb::Change& change : changes) AppendFrame(change, frames);
  return frames;
}

absl::StatusOr<uint64_t> Journal::Append(stored_pb::Entry& entry, Deliveries deliveries) {
  std::vector<std::string> frames;
  for (auto& [worker, delivery] : deliveries) {
    stored_pb::Commit::Delivery& listed = *entry.mutable_commit()->add_deliveries();
    listed.set_worker(worker);
    *listed.mutable_previous() = delivery.previous.ToProto();
    listed.set_changes(delivery.changes.size());
    for (std::string& part : delivery.frames) {
      listed.set_bytes(listed.bytes() + frames.emplace_back(std::move(part)).size());
    }
  }
  const BookNumber book = entry.commit().book();
  const absl::MutexLock lock(&append_mutex_);
  BF_ASSIGN_OR_RETURN(const uint64_t position, Number(entry, std::move(frames)));
  Enqueue(position, book, std::move(deliveries));
  return position;
}

// The archive needs no drops: a worker that comes back is told which books to keep.
absl::StatusOr<uint64_t> Journal::AppendRemoval(stored_pb::Entry entry,
                                                const std::set<WorkerId>& workers) {
  const BookNumber book = entry.removed();
  Deliveries drops;
  for (const WorkerId worker : workers) drops[worker].changes.emplace_back().mutable_drop();
  const absl::MutexLock lock(&append_mutex_);
  BF_ASSIGN_OR_RETURN(const uint64_t position, Number(entry, {}));
  Forget(book);
  Enqueue(position, book, std::move(drops));
  return position;
}

absl::StatusOr<uint64_t> Journal::Number(stored_pb::Entry& entry, std::vector<std::string> frames) {
  if (archive_ != nullptr) return archive_->journal().Append(entry, std::move(frames));
  const absl::MutexLock lock(&mutex_);
  return ++synced_;
}

void Journal::Enqueue(uint64_t position, BookNumber book, Deliveries&& deliveries) {
  const absl::MutexLock lock(&mutex_);
  position_ = position;
  for (auto& [worker, delivery] : deliveries) {
    if (Find(worker) == nullptr) continue;
    Queue& queue = *Find(worker);
    uint32_t part = 0;
    for (worker_pb::Change& change : delivery.changes) {
      change.set_book(book);
      change.set_position(position_);
      change.set_part(part++);
      const uint64_t bytes = Footprint(change);
      book_bytes_[book] += bytes;
      backlog_bytes_ += bytes;
      queue.lanes[book].push_back(std::move(change));
    }
    if (position <= synced_) queue.offered.Signal();
  }
}

void Journal::Forget(BookNumber book) {
  const absl::MutexLock lock(&mutex_);
  for (const auto& [worker, queue] : queues_) {
    const auto lane = queue->lanes.extract(book);
    if (!lane.empty()) Release(lane.mapped());
  }
}

absl::Status Journal::Sync() {
  if (archive_ == nullptr) return absl::OkStatus();
  SegmentWriter& writer = archive_->journal();
  BF_ASSIGN_OR_RETURN(const uint64_t synced, writer.Sync(writer.position()));
  const absl::MutexLock lock(&mutex_);
  if (synced <= synced_) return absl::OkStatus();
  synced_ = synced;
  for (const auto& [worker, queue] : queues_) {
    if (!queue->lanes.empty()) queue->offered.Signal();
  }
  return absl::OkStatus();
}

absl::Status Journal::Record(stored_pb::Entry entry) {
  BF_RETURN_IF_ERROR(Append(entry).status());
  return Sync();
}

absl::Status Journal::Require(stored_pb::Entry entry) {
  absl::Status status = Record(std::move(entry));
  if (!status.ok()) status = archive_->journal().Fail(status);
  return status;
}

bool Journal::MayGo(const worker_pb::Change& change) const {
  if (change.position() > synced_) return false;
  const auto oldest = holds_.lower_bound({change.book(), 0});
  return change.has_drop() || oldest == holds_.end() || oldest->first != change.book() ||
         change.position() <= oldest->second;
}

// Oldest first across books too, so that memory is freed before it is reserved again.
Journal::Lanes::iterator Journal::OldestLane(Queue& queue) const {
  auto oldest = queue.lanes.end();
  for (auto lane = queue.lanes.begin(); lane != queue.lanes.end(); ++lane) {
    const worker_pb::Change& change = lane->second.front();
    if (MayGo(change) && (lane->first != queue.paused || change.has_drop()) &&
        (oldest == queue.lanes.end() || change.position() < oldest->second.front().position())) {
      oldest = lane;
    }
  }
  return oldest;
}

std::optional<worker_pb::ApplyRequest> Journal::Take(WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  worker_pb::ApplyRequest request;
  while (queues_.contains(worker) && queues_[worker]->attached) {
    const std::shared_ptr<Queue> queue = queues_[worker];
    for (uint64_t total = 0; total < kDeliveryBytes;) {
      const auto lane = OldestLane(*queue);
      if (lane == queue->lanes.end()) break;
      worker_pb::Change& change = lane->second.front();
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
  if (Queue* queue = Find(worker)) ReleaseTaken(*queue);
}

void Journal::ReleaseTaken(Queue& queue) {
  for (const auto& [book, taken] : std::exchange(queue.taken, {})) Shrink(book, taken.bytes);
}

void Journal::Release(const std::deque<worker_pb::Change>& lane) {
  for (const worker_pb::Change& change : lane) Shrink(change.book(), Footprint(change));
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
