#include "server/coordinator/delivery/delivery_queues.h"

#include <algorithm>
#include <utility>

#include "core/check.h"
#include "server/protocol/change_codec.h"
#include "server/protocol/heartbeat.h"

namespace binfleet {
namespace {

// A call to a worker costs as much CPU time as a small task does, so small tasks share one.
constexpr absl::Duration kGatherTime = absl::Milliseconds(5);
constexpr uint64_t kGatherBytes = uint64_t{256} << 10;

void SetMember(std::set<ShardKey>& set, ShardKey key, bool is_member) {
  if (is_member) {
    set.insert(key);
  } else {
    set.erase(key);
  }
}

}  // namespace

DeliveryQueues::ReadPin::ReadPin(DeliveryQueues& queues, BookNumber book)
    : queues_(queues), book_(book) {
  const absl::MutexLock lock(&queues_.mutex_);
  position_ = queues_.position_;
  queues_.pins_.Add(book_, position_);
}

DeliveryQueues::ReadPin::~ReadPin() {
  const absl::MutexLock lock(&queues_.mutex_);
  queues_.pins_.Remove(book_, position_);
  for (const auto& [id, worker] : queues_.workers_) queues_.Wake(*worker);
  queues_.progress_.SignalAll();
}

bool DeliveryQueues::ReadPin::HoldsBackChanges() const {
  const absl::MutexLock lock(&queues_.mutex_);
  return std::any_of(queues_.shards_.lower_bound({book_}), queues_.shards_.lower_bound({book_ + 1}),
                     [this](const auto& one) { return one.second.last.position > position_; });
}

std::shared_ptr<DeliveryQueues::Worker> DeliveryQueues::FindWorker(WorkerId worker) const {
  const auto found = workers_.find(worker);
  return found == workers_.end() ? nullptr : found->second;
}

DeliveryQueues::Shard* DeliveryQueues::FindAt(ShardKey shard, HomeId home) {
  const auto found = shards_.find(shard);
  return found == shards_.end() || found->second.home != home ? nullptr : &found->second;
}

void DeliveryQueues::AddWorker(WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  BF_CHECK(workers_.try_emplace(worker, std::make_shared<Worker>()).second);
}

void DeliveryQueues::RemoveWorker(WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  const auto removed = workers_.extract(worker);
  BF_CHECK(removed.mapped()->queued.empty() && removed.mapped()->recovering.empty());
  removed.mapped()->sendable.SignalAll();
  removed.mapped()->recoverable.SignalAll();
}

void DeliveryQueues::SetAway(WorkerId worker, bool away) {
  const absl::MutexLock lock(&mutex_);
  workers_.at(worker)->away = away;
}

void DeliveryQueues::RestoreShard(ShardKey shard, LogPosition last) {
  const absl::MutexLock lock(&mutex_);
  shards_[shard].uncached = shards_[shard].last = last;
}

void DeliveryQueues::ForgetShard(ShardKey shard) {
  const absl::MutexLock lock(&mutex_);
  const auto found = shards_.find(shard);
  if (found == shards_.end()) return;
  DropChanges(found->second);
  ClearHome(shard, found->second);
  shards_.erase(found);
}

LogPosition DeliveryQueues::LastOf(ShardKey shard) const {
  const absl::MutexLock lock(&mutex_);
  const auto found = shards_.find(shard);
  return found == shards_.end() ? LogPosition() : found->second.last;
}

void DeliveryQueues::CreateHome(ShardKey shard, WorkerId worker, HomeId home, bool loads) {
  worker_pb::Change create;
  *create.mutable_create() = shard.ToProto();
  const absl::MutexLock lock(&mutex_);
  Shard& own = shards_[shard];
  BF_CHECK(own.home == 0);
  own.worker = worker;
  own.home = home;
  own.loading = loads;
  workers_.at(worker)->commands.push_back({shard, home, {}, Pack(create)});
  Update(shard, own);
}

void DeliveryQueues::AdoptHome(ShardKey shard, WorkerId worker, HomeId home, LogPosition applied) {
  const absl::MutexLock lock(&mutex_);
  Shard& own = shards_.at(shard);
  BF_CHECK(own.home == 0 && own.changes.empty());
  own.worker = worker;
  own.home = home;
  own.applied = applied;
  Update(shard, own);
}

void DeliveryQueues::ClearHome(ShardKey shard) {
  const absl::MutexLock lock(&mutex_);
  ClearHome(shard, shards_.at(shard));
}

void DeliveryQueues::ClearHome(ShardKey key, Shard& shard) {
  if (max_stalled_bytes_) DropChanges(shard);
  bytes_ -= shard.taken_bytes;
  if (shard.home != 0) {
    worker_pb::Change drop;
    drop.mutable_drop();
    Worker& worker = *workers_.at(shard.worker);
    worker.commands.push_back({key, shard.home, {}, Pack(drop)});
    worker.queued.erase(key);
    worker.recovering.erase(key);
    Wake(worker);
  }
  shard = {std::move(shard.changes), shard.uncached, shard.last, shard.queued_bytes};
  Update(key, shard);
  progress_.SignalAll();
}

void DeliveryQueues::DropChanges(Shard& shard) {
  shard.changes.clear();
  shard.uncached = shard.last;
  bytes_ -= std::exchange(shard.queued_bytes, 0);
}

void DeliveryQueues::SetLacksMemory(ShardKey shard, bool lacks) {
  const absl::MutexLock lock(&mutex_);
  Shard& own = shards_.at(shard);
  own.memory_limit = lacks ? std::min(own.memory_limit, position_) : kNoLimit;
  Update(shard, own);
}

void DeliveryQueues::Enqueue(uint64_t position, BookNumber book,
                             // NOLINTNEXTLINE(performance-unnecessary-value-param): its items move.
                             std::map<ShardId, std::vector<Packet>> changes,
                             std::map<ShardId, std::vector<QueuedSlice>> slices) {
  const absl::MutexLock lock(&mutex_);
  BF_CHECK(position > position_);
  position_ = position;
  for (auto& [id, own] : changes) {
    const ShardKey key = {book, id};
    Shard& shard = shards_[key];
    uint64_t bytes = 0;
    uint32_t parts = 0;
    const auto add = [&](Packet change, uint32_t count, uint64_t slice_bytes) {
      shard.last = {position, (parts += count) - 1};
      shard.changes.push_back({key, 0, shard.last, std::move(change), slice_bytes});
      bytes += shard.changes.back().footprint();
    };
    for (Packet& change : own) add(std::move(change), 1, 0);
    if (const auto found = slices.find(id); found != slices.end()) {
      for (QueuedSlice& one : found->second) add(std::move(one.change), one.changes, one.bytes);
    }
    shard.queued_bytes += bytes;
    bytes_ += bytes;
    if (shard.home != 0) workers_.at(shard.worker)->fresh_bytes += bytes;
    if (max_stalled_bytes_ &&
        (shard.home == 0 || (bytes_ > *max_stalled_bytes_ && IsStalled(key, shard)))) {
      DropChanges(shard);
    }
    Update(key, shard);
  }
}

void DeliveryQueues::SetSynced(uint64_t position) {
  const absl::MutexLock lock(&mutex_);
  if (position <= synced_) return;
  synced_ = position;
  for (const auto& [id, worker] : workers_) Wake(*worker);
}

void DeliveryQueues::Update(ShardKey key, const Shard& shard) {
  SetMember(with_bytes_, key, shard.queued_bytes + shard.taken_bytes > 0);
  if (shard.home == 0) return;
  Worker& worker = *workers_.at(shard.worker);
  SetMember(worker.queued, key, !shard.changes.empty());
  SetMember(worker.recovering, key, shard.loading || shard.is_behind());
  if (!worker.commands.empty() || HasSendable(key, shard) || HasRecovery(key, shard)) Wake(worker);
}

void DeliveryQueues::Wake(Worker& worker) {
  if (!worker.recovering.empty()) worker.recoverable.SignalAll();
  if (worker.gathering && ShouldGather(worker)) return;
  if (!worker.queued.empty() || !worker.commands.empty()) worker.sendable.Signal();
}

uint64_t DeliveryQueues::LimitOf(ShardKey key, const Shard& shard) const {
  return std::min({synced_, pins_.Oldest(key.book), shard.memory_limit, shard.pause_limit});
}

bool DeliveryQueues::HasSendable(ShardKey key, const Shard& shard) const {
  return !shard.busy && !shard.loading && !shard.is_behind() && !shard.changes.empty() &&
         shard.changes.front().position.position <= LimitOf(key, shard);
}

bool DeliveryQueues::HasRecovery(ShardKey key, const Shard& shard) const {
  return !shard.busy &&
         (shard.loading || (shard.is_behind() && shard.replayed < LimitOf(key, shard)));
}

bool DeliveryQueues::IsStalled(ShardKey key, const Shard& shard) const {
  return shard.home == 0 || shard.loading || workers_.at(shard.worker)->away ||
         std::min({pins_.Oldest(key.book), shard.memory_limit, shard.pause_limit}) != kNoLimit;
}

bool DeliveryQueues::ShouldGather(const Worker& worker) const {
  return waiters_ == 0 && worker.fresh_bytes < kGatherBytes && worker.commands.empty() &&
         MonotonicNow() < worker.gather_until;
}

std::vector<QueuedChange> DeliveryQueues::Take(WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  const std::shared_ptr<Worker> found = FindWorker(worker);
  if (found == nullptr) return {};
  // Commands come first, so that a worker frees memory before it reserves it again.
  std::vector<QueuedChange> taken = std::exchange(found->commands, {});
  found->commands_taken = !taken.empty();
  std::vector<std::pair<LogPosition, ShardKey>> oldest_first;
  for (const ShardKey key : found->queued) {
    const Shard& shard = shards_.at(key);
    if (HasSendable(key, shard)) oldest_first.emplace_back(shard.changes.front().position, key);
  }
  std::ranges::sort(oldest_first);
  uint64_t total = 0;
  for (const auto& [position, key] : oldest_first) {
    if (total >= kDeliveryBytes) break;
    Shard& shard = shards_.at(key);
    for (; total < kDeliveryBytes && HasSendable(key, shard); shard.changes.pop_front()) {
      QueuedChange& change = taken.emplace_back(std::move(shard.changes.front()));
      change.home = shard.home;
      const uint64_t bytes = change.footprint();
      total += bytes;
      shard.queued_bytes -= bytes;
      shard.taken_bytes += bytes;
    }
    shard.busy = true;
    Update(key, shard);
  }
  if (taken.empty()) return taken;
  found->fresh_bytes = 0;
  found->delivering_since = MonotonicNow();
  found->gather_until = total >= kGatherBytes ? MonotonicTime() : MonotonicNow() + kGatherTime;
  if (total >= kGatherBytes) progress_.SignalAll();  // A book may have stopped lagging.
  return taken;
}

void DeliveryQueues::Acknowledge(WorkerId worker, std::span<const QueuedChange> taken) {
  const absl::MutexLock lock(&mutex_);
  for (size_t i = 0; i < taken.size(); ++i) {
    const QueuedChange& change = taken[i];
    const bool is_last = i + 1 == taken.size() || taken[i + 1].home != change.home;
    if (!is_last || change.position == LogPosition()) continue;
    Shard* shard = FindAt(change.shard, change.home);
    if (shard == nullptr) continue;
    shard->applied = change.position;
    shard->busy = false;
    bytes_ -= std::exchange(shard->taken_bytes, 0);
    Update(change.shard, *shard);
  }
  if (const std::shared_ptr<Worker> found = FindWorker(worker)) {
    found->commands_taken = false;
    found->delivering_since.reset();
    Wake(*found);
  }
  progress_.SignalAll();
}

void DeliveryQueues::AwaitChanges(WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  const std::shared_ptr<Worker> found = FindWorker(worker);
  if (found == nullptr) {
    progress_.WaitWithTimeout(&mutex_, kGatherTime);
    return;
  }
  while (ShouldGather(*found)) {
    found->gathering = true;
    found->sendable.WaitWithTimeout(&mutex_, found->gather_until - MonotonicNow());
    found->gathering = false;
  }
  for (const ShardKey key : found->queued) {
    if (HasSendable(key, shards_.at(key))) return;
  }
  if (found->commands.empty() && workers_.contains(worker)) {
    found->sendable.WaitWithTimeout(&mutex_, kPollInterval);
  }
}

// A shard must have been created before it is loaded, and others dropped to make room for it.
std::optional<ShardKey> DeliveryQueues::NextRecovery(const Worker& worker) const {
  if (!worker.commands.empty() || worker.commands_taken) return std::nullopt;
  std::optional<ShardKey> next;
  for (const ShardKey key : worker.recovering) {
    if (!HasRecovery(key, shards_.at(key))) continue;
    if (pins_.Oldest(key.book) != kNoLimit) return key;  // A read may be waiting for it.
    if (!next) next = key;
  }
  return next;
}

std::optional<DeliveryQueues::Recovery> DeliveryQueues::TakeRecovery(WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  const std::shared_ptr<Worker> found = FindWorker(worker);
  const std::optional<ShardKey> key = found == nullptr ? std::nullopt : NextRecovery(*found);
  if (!key) return std::nullopt;
  Shard& shard = shards_.at(*key);
  shard.busy = true;
  const uint64_t until = std::min(LimitOf(*key, shard), shard.uncached.position);
  return Recovery{*key,          shard.home,
                  shard.loading, shard.applied,
                  until,         until == shard.uncached.position ? shard.uncached : LogPosition()};
}

void DeliveryQueues::FinishRecovery(const Recovery& recovery, LogPosition applied, bool complete) {
  const absl::MutexLock lock(&mutex_);
  Shard* shard = FindAt(recovery.shard, recovery.home);
  if (shard == nullptr) return;
  shard->loading = shard->busy = false;
  shard->applied = applied;
  if (complete) shard->replayed = recovery.until;
  Update(recovery.shard, *shard);
  progress_.SignalAll();
}

void DeliveryQueues::AwaitRecovery(WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  const std::shared_ptr<Worker> found = FindWorker(worker);
  if (found == nullptr) {
    progress_.WaitWithTimeout(&mutex_, kGatherTime);
  } else if (!NextRecovery(*found)) {
    found->recoverable.WaitWithTimeout(&mutex_, kPollInterval);
  }
}

std::optional<LogPosition> DeliveryQueues::TryPause(ShardKey shard, HomeId home) {
  const absl::MutexLock lock(&mutex_);
  Shard* own = FindAt(shard, home);
  if (own == nullptr) return std::nullopt;
  own->pause_limit = std::min(own->pause_limit, synced_);
  if (own->busy || HasSendable(shard, *own) || HasRecovery(shard, *own)) return std::nullopt;
  own->busy = own->paused = true;
  return own->applied;
}

void DeliveryQueues::Resume(ShardKey shard, HomeId home) {
  const absl::MutexLock lock(&mutex_);
  Shard* own = FindAt(shard, home);
  if (own == nullptr) return;
  if (std::exchange(own->paused, false)) own->busy = false;
  own->pause_limit = kNoLimit;
  Update(shard, *own);
  progress_.SignalAll();
}

bool DeliveryQueues::AwaitApplied(ShardKey shard, HomeId home, LogPosition position,
                                  absl::Duration timeout) const {
  const MonotonicTime deadline = MonotonicNow() + timeout;
  const absl::MutexLock lock(&mutex_);
  while (true) {
    const auto found = shards_.find(shard);
    if (found == shards_.end() || home == 0 || found->second.home != home) return false;
    if (found->second.applied >= position) return true;
    if (MonotonicNow() >= deadline) return false;
    ++waiters_;
    for (const auto& [id, worker] : workers_) {
      if (worker->gathering) worker->sendable.Signal();
    }
    progress_.WaitWithTimeout(&mutex_, deadline - MonotonicNow());
    --waiters_;
  }
}

bool DeliveryQueues::IsLoading(ShardKey shard) const {
  const absl::MutexLock lock(&mutex_);
  const auto found = shards_.find(shard);
  return found != shards_.end() && found->second.loading;
}

bool DeliveryQueues::IsRecovering(ShardKey shard) const {
  const absl::MutexLock lock(&mutex_);
  const auto found = shards_.find(shard);
  return found != shards_.end() && (found->second.loading || found->second.is_behind());
}

void DeliveryQueues::AwaitProgress(absl::Duration timeout) const {
  const absl::MutexLock lock(&mutex_);
  progress_.WaitWithTimeout(&mutex_, timeout);
}

std::map<BookNumber, uint64_t> DeliveryQueues::BlockedBooks() const {
  const absl::MutexLock lock(&mutex_);
  std::map<BookNumber, uint64_t> blocked;
  for (const BookNumber book : pins_.Books()) blocked[book] = 0;
  for (const ShardKey key : with_bytes_) {
    const Shard& shard = shards_.at(key);
    if (IsStalled(key, shard) || shard.is_behind()) blocked[key.book] = 0;
  }
  for (const ShardKey key : with_bytes_) {
    const auto book = blocked.find(key.book);
    const Shard& shard = shards_.at(key);
    if (book != blocked.end()) book->second += shard.queued_bytes + shard.taken_bytes;
  }
  return blocked;
}

bool DeliveryQueues::Lags(BookNumber book) const {
  if (bytes_ < kLagBytes) return false;
  const absl::MutexLock lock(&mutex_);
  std::map<WorkerId, uint64_t> waiting;
  for (auto key = with_bytes_.lower_bound({book}); key != with_bytes_.end() && key->book == book;
       ++key) {
    const Shard& shard = shards_.at(*key);
    if (shard.is_behind() || IsStalled(*key, shard)) continue;
    const std::optional<MonotonicTime> since = workers_.at(shard.worker)->delivering_since;
    if (since && MonotonicNow() - *since > kAwayAfter) continue;
    if ((waiting[shard.worker] += shard.queued_bytes) >= kLagBytes) return true;
  }
  return false;
}

}  // namespace binfleet
