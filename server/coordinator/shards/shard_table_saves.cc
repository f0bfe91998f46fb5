// What ShardTable does for loads, checkpoints and imports.
#include <algorithm>
#include <utility>

#include "core/bytes.h"
#include "core/status.h"
#include "server/coordinator/shards/shard_table.h"

namespace binfleet {
namespace {

constexpr int kMaxFailures = 3;
constexpr size_t kMaxDeltas = 16;

// Once the deltas add up to the whole checkpoint, the next is whole again. That bounds the store,
// and the time of a load. Only a whole one takes removed histograms out of the store.
std::string ParentOf(const ShardRecord& shard) {
  const std::span<const PinnedCheckpoint> checkpoints = shard.checkpoints;
  if (shard.stale_bytes > 0 || checkpoints.empty() || checkpoints.size() > kMaxDeltas) return "";
  uint64_t deltas = 0;
  for (const PinnedCheckpoint& delta : checkpoints.subspan(1)) deltas += delta.objects.bytes();
  return deltas < checkpoints[0].objects.bytes() ? checkpoints.back().objects.name() : "";
}

}  // namespace

void ShardTable::MarkDueCheckpoints(std::span<const CommitLog::Unsaved> unsaved) {
  const uint64_t log_bytes = sequencer_.log().bytes();
  const uint64_t limit = options_.log_limit;
  // From half of the limit on, ever smaller shards are saved as the log's room shrinks.
  const uint64_t pressing =
      log_bytes < limit / 2 ? UINT64_MAX : (limit - std::min(limit, log_bytes)) / 4;
  const MonotonicTime long_ago = workers_.clock().Now() - options_.checkpoint_interval;
  std::pair<BookNumber, uint64_t> book_bytes;
  for (const CommitLog::Unsaved& one : unsaved) {
    ShardRecord* shard = map_.Find(one.shard);
    // The log knows of a checkpoint only once that is durable.
    if (shard == nullptr || shard->checkpoint_due || shard->saved != one.saved) continue;
    if (book_bytes.first != one.shard.book) {
      book_bytes = {one.shard.book, 0};
      for (const auto& [id, other] : map_.books().at(one.shard.book).shards)
        book_bytes.second += other.bytes;
    }
    // The first bounds a replay by the time of a load, and the second the log by the cells.
    shard->checkpoint_due =
        one.own_bytes >= std::max(options_.min_checkpoint_bytes, 2 * shard->bytes) ||
        one.pinned_bytes >= std::max(options_.min_checkpoint_bytes, 2 * book_bytes.second) ||
        one.pinned_bytes >= pressing || one.since <= long_ago;
    if (!shard->checkpoint_due) continue;
    map_.to_save().insert(one.shard);
    settled_ = settled_ && !shard->lacks_memory();
  }
}

void ShardTable::RefundLater(ShardKey shard, uint32_t histogram, LogPosition position) {
  const absl::MutexLock lock(&mutex_);
  ShardRecord& own = *map_.Find(shard);
  const uint64_t bytes = own.charges[histogram].bytes();
  own.charges.erase(histogram);
  own.bytes -= bytes;
  own.stale_bytes += bytes;
  own.stale_until = position;
  map_.to_save().insert(shard);
  if (own.lacks_memory()) Schedule();
}

// Without a log there is no checkpoint that could bring the cells back.
void ShardTable::RefundApplied(ShardKey key, ShardRecord& shard) {
  if (durable_ || shard.stale_bytes == 0 ||
      !map_.queues().AwaitApplied(key, shard.home, shard.stale_until, absl::ZeroDuration())) {
    return;
  }
  shard.stale_bytes = 0;
  map_.Recharge(key, shard);
}

bool ShardTable::ExpectsRefund(BookNumber book) {
  const absl::MutexLock lock(&mutex_);
  BookShards& own = map_.books().at(book);
  bool expects = false;
  for (auto& [id, shard] : own.shards) {
    if (own.closed) break;
    RefundApplied({book, id}, shard);
    expects = expects || (shard.stale_bytes > 0 && CheckSavable({book, id}, shard).ok());
  }
  return expects;
}

absl::Status ShardTable::AwaitsImport(ShardKey key) const {
  const auto& workers = sequencer_.log().recovered().format1_workers;
  return absl::UnavailableError(absl::StrCat(
      "cells are still in the data directory that worker ", key.id,
      workers.contains(key.id) ? " (" + workers.at(key.id).address() + ")" : "",
      " had in release 0.1.0; start a worker with that --data-dir, or `binfleet retire` it"));
}

absl::Status ShardTable::CheckSavable(ShardKey key, const ShardRecord& shard) const {
  if (shard.awaits_import) return AwaitsImport(key);
  if (!shard.load_error.empty()) return absl::UnavailableError(shard.load_error);
  if (shard.home != 0) return workers_.CheckHealthy(shard.worker);
  for (const WorkerTable::Entry& entry : workers_.List()) {
    if (entry.budget() >= shard.footprint() && !entry.away())
      return workers_.CheckHealthy(entry.worker->id());
  }
  return absl::UnavailableError(absl::StrCat("no worker is there to hold a shard of ",
                                             FormatBytes(shard.footprint()), "; add one"));
}

absl::Status ShardTable::CheckSavable(BookNumber book, const std::set<ShardId>& shards) {
  const absl::MutexLock lock(&mutex_);
  for (const ShardId id : shards) {
    if (const ShardRecord* shard = map_.Find({book, id}))
      BF_RETURN_IF_ERROR(CheckSavable({book, id}, *shard));
  }
  return absl::OkStatus();
}

absl::Status ShardTable::CheckAllSavable() {
  const absl::MutexLock lock(&mutex_);
  for (const ShardKey key : map_.to_save()) {
    const ShardRecord* shard = map_.Find(key);
    if (shard != nullptr && WantsSave(*shard)) BF_RETURN_IF_ERROR(CheckSavable(key, *shard));
  }
  return workers_.CheckAllHealthy();
}

bool ShardTable::IsAt(ShardKey shard, HomeId home) {
  const absl::MutexLock lock(&mutex_);
  return map_.FindAt(shard, home) != nullptr;
}

std::vector<PinnedCheckpoint> ShardTable::CheckpointsOf(ShardKey shard, HomeId home) {
  const absl::MutexLock lock(&mutex_);
  const ShardRecord* found = map_.FindAt(shard, home);
  return found == nullptr ? std::vector<PinnedCheckpoint>() : found->checkpoints;
}

void ShardTable::NoteLoad(ShardKey shard, HomeId home, const absl::Status& outcome) {
  const absl::MutexLock lock(&mutex_);
  ShardRecord* found = map_.FindAt(shard, home);
  if (found == nullptr) return;
  found->load_error = std::string(outcome.message());
  if (durable_ || !outcome.ok()) return;
  found->checkpoints.clear();
  found->saved = {};
}

bool ShardTable::NoteFailure(ShardKey shard, HomeId home, bool excused) {
  const absl::MutexLock lock(&mutex_);
  ShardRecord* found = map_.FindAt(shard, home);
  if (found == nullptr) return true;
  // A change may have been applied in part, so the copy is never used again.
  map_.Unassign(shard, *found);
  if (!durable_ || (!excused && ++found->failures >= kMaxFailures)) return false;
  // The next worker, in case the fault is this one's.
  const std::vector<WorkerTable::Entry> workers = workers_.List();
  const auto id_of = [](const WorkerTable::Entry& entry) { return entry.worker->id(); };
  const auto next = std::ranges::upper_bound(workers, found->preferred, {}, id_of);
  if (!workers.empty()) found->preferred = id_of(next == workers.end() ? workers.front() : *next);
  Schedule();
  return true;
}

bool ShardTable::WantsSave(const ShardRecord& shard) const {
  return shard.leaving || (durable_ && (shard.checkpoint_due || shard.stale_bytes > 0));
}

std::optional<ShardTable::SaveJob> ShardTable::NextSave(WorkerId worker, ShardKey previous) {
  const absl::MutexLock lock(&mutex_);
  std::optional<SaveJob> next;
  std::pair<bool, bool> best;  // Those that are leaving go first.
  std::set<ShardKey>& keys = map_.to_save();
  for (auto key = keys.begin(); key != keys.end();) {
    ShardRecord* shard = map_.Find(*key);
    if (shard != nullptr) RefundApplied(*key, *shard);
    if (shard == nullptr || (!WantsSave(*shard) && shard->stale_bytes == 0)) {
      key = keys.erase(key);
      continue;
    }
    const std::pair rank(shard->leaving, *key > previous);
    if (shard->worker == worker && WantsSave(*shard) && (!next || rank > best) &&
        !map_.queues().IsLoading(*key)) {
      next = {*key, shard->home, shard->saved, durable_ ? ParentOf(*shard) : ""};
      best = rank;
    }
    ++key;
  }
  return next;
}

bool ShardTable::StillWantsSave(const SaveJob& job) {
  const absl::MutexLock lock(&mutex_);
  const ShardRecord* shard = map_.FindAt(job.shard, job.home);
  return shard != nullptr && WantsSave(*shard) && shard->load_error.empty();
}

absl::Status ShardTable::AppendCheckpoint(ShardKey key, ShardRecord& shard,
                                          PinnedCheckpoint checkpoint) {
  stored_pb::Entry entry;
  stored_pb::Checkpoint& logged = *entry.mutable_checkpoint();
  logged.set_book(key.book);
  logged.set_shard(key.id);
  *logged.mutable_place() = checkpoint.objects.place();
  *logged.mutable_objects() = checkpoint.objects;
  BF_RETURN_IF_ERROR(sequencer_.Append(entry, {}, checkpoint.pin).status());
  shard.saved = LogPosition::Of(logged.place());
  ApplyUses(key, shard.saved, checkpoint.objects.uses());
  if (!checkpoint.objects.delta()) shard.checkpoints.clear();
  shard.checkpoints.push_back(std::move(checkpoint));
  shard.failures = 0;
  return absl::OkStatus();
}

absl::Status ShardTable::FinishSave(const SaveJob& job,
                                    std::optional<PinnedCheckpoint> checkpoint) {
  const absl::MutexLock lock(&mutex_);
  // A home that has been given up may be behind the present one, or its delta may not follow.
  ShardRecord* found = map_.FindAt(job.shard, job.home);
  if (found == nullptr) return absl::OkStatus();
  ShardRecord& shard = *found;
  const bool moves = shard.leaving && workers_.FindPresent(shard.target).ok() &&
                     map_.FreeOn(shard.target) >= shard.footprint();
  if (!durable_ && !moves) return absl::OkStatus();
  if (checkpoint) BF_RETURN_IF_ERROR(AppendCheckpoint(job.shard, shard, *std::move(checkpoint)));
  shard.checkpoint_due = false;
  const bool refunds = shard.stale_bytes > 0 && shard.saved >= shard.stale_until;
  if (refunds) {
    shard.stale_bytes = 0;
    map_.Recharge(job.shard, shard);
  }
  const bool leaves = shard.leaving;
  if (leaves) {
    map_.Unassign(job.shard, shard);
    shard.wanted = shard.target != 0;
    shard.preferred = shard.target;
    if (moves) map_.Assign(job.shard, shard, shard.target);
  }
  if (leaves || refunds) Schedule();
  return absl::OkStatus();
}

std::map<WorkerId, std::vector<BookNumber>> ShardTable::ListImports() {
  const absl::MutexLock lock(&mutex_);
  std::map<WorkerId, std::vector<BookNumber>> imports;
  if (sequencer_.log().recovered().format1_workers.empty()) return imports;
  for (const auto& [number, book] : map_.books()) {
    for (const auto& [id, shard] : book.shards) {
      if (shard.awaits_import) imports[id].push_back(number);
    }
  }
  return imports;
}

absl::Status ShardTable::FinishImport(ShardKey shard, PinnedCheckpoint checkpoint) {
  const absl::MutexLock lock(&mutex_);
  ShardRecord* found = map_.Find(shard);
  if (found == nullptr || !found->awaits_import) return absl::OkStatus();
  const LogPosition place = LogPosition::Of(checkpoint.objects.place());
  if (place < found->saved) return absl::NotFoundError("its checkpoint is not the last");
  if (place > map_.queues().LastOf(shard)) {
    return absl::FailedPreconditionError("the coordinator's data directory must be an old copy");
  }
  BF_RETURN_IF_ERROR(AppendCheckpoint(shard, *found, std::move(checkpoint)));
  found->awaits_import = false;
  Schedule();
  return absl::OkStatus();
}

}  // namespace binfleet
