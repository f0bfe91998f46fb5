#include "server/coordinator/log/sql_log.h"

#include <algorithm>
#include <utility>

#include "core/bytes.h"
#include "core/cancel_check.h"
#include "core/status.h"
#include "server/coordinator/log/file_names.h"
#include "server/coordinator/log/format1_journal.h"
#include "server/coordinator/log/replay.h"
#include "server/protocol/random_id.h"
#include "spdlog/spdlog.h"

namespace binfleet {
namespace {

// A replay reads whole rows, so a new one begins here.
constexpr uint64_t kRowBytes = uint64_t{8} << 20;
// SQLite refuses a row of 10^9 bytes, which would fail the log after the entry has its position.
constexpr uint64_t kMaxEntryBytes = uint64_t{512} << 20;
constexpr uint64_t kSpareBytes = uint64_t{4} << 20;
constexpr absl::Duration kFoldInterval = absl::Seconds(1);
// Commits wait while rows are deleted.
constexpr size_t kRowsPerDelete = 64;

void ShiftInlineExtents(stored_pb::Entry& entry, uint64_t bytes) {
  if (!entry.has_commit()) return;
  for (stored_pb::Commit::Delivery& delivery : *entry.mutable_commit()->mutable_deliveries()) {
    for (stored_pb::Commit::Extent& extent : *delivery.mutable_extents()) {
      if (!extent.has_part()) extent.set_offset(extent.offset() + bytes);
    }
  }
}

uint64_t ChangeBytes(const stored_pb::Entry& entry) {
  uint64_t bytes = 0;
  for (const stored_pb::Commit::Delivery& delivery : entry.commit().deliveries()) {
    for (const stored_pb::Commit::Extent& extent : delivery.extents()) bytes += extent.bytes();
  }
  return bytes;
}

absl::Status FoldGroup(const stored_pb::Group& group, MetadataDb::EntrySink fold) {
  for (const stored_pb::Entry& entry : group.entries()) BF_RETURN_IF_ERROR(fold(entry));
  return absl::OkStatus();
}

bool HasOnlyStarts(const FleetRecord& fleet) {
  return fleet.starts.back().position == fleet.starts.size();
}

// For a failure that repeats at every step.
void LogOnce(const absl::Status& status, absl::Status& last) {
  if (std::exchange(last, status) != status && !status.ok()) {
    spdlog::error("{}", std::string(status.message()));
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<SqlLog>> SqlLog::Open(Directory& directory, ObjectStore& store,
                                                     const Options& options) {
  BF_ASSIGN_OR_RETURN(MetadataDb metadata, MetadataDb::Open(directory));
  // A later version is refused before anything is changed.
  BF_RETURN_IF_ERROR(ReadSyncedMark(directory).status());
  // Its room lets a coordinator start on a disk that is full.
  BF_RETURN_IF_ERROR(directory.Remove(kSpareName));
  BF_ASSIGN_OR_RETURN(std::unique_ptr<LogTable> table, LogTable::Open(directory));
  BF_ASSIGN_OR_RETURN(const bool has_journal, HasJournal(directory));
  BF_ASSIGN_OR_RETURN(const bool awaits_import, metadata.AwaitsImport());
  if (has_journal || awaits_import) {
    BF_RETURN_IF_ERROR(ImportJournal(directory, metadata, *table, store));
  }
  std::unique_ptr<SqlLog> log(
      new SqlLog(&directory, options, std::move(metadata), std::move(table)));
  BF_RETURN_IF_ERROR(log->Recover(store));
  BF_RETURN_IF_ERROR(log->OpenFiles());
  return log;
}

absl::StatusOr<std::unique_ptr<SqlLog>> SqlLog::TakeOver(const DatabaseConnector& connect,
                                                         uint64_t epoch, const CancelCheck& check,
                                                         ObjectStore& store,
                                                         const Options& options) {
  BF_ASSIGN_OR_RETURN(std::unique_ptr<LogTable> table, LogTable::TakeOver(connect, epoch, check));
  BF_ASSIGN_OR_RETURN(std::unique_ptr<Database> metadata, connect(check));
  std::unique_ptr<SqlLog> log(
      new SqlLog(nullptr, options, MetadataDb(std::move(metadata)), std::move(table)));
  const absl::Status recovered = log->Recover(store);
  // What a later lead has changed meanwhile would look like damage.
  BF_RETURN_IF_ERROR(log->table_->Confirm());
  BF_RETURN_IF_ERROR(recovered);
  if (HasOnlyStarts(log->record_)) {
    stored_pb::Entry store_is_marked;
    BF_RETURN_IF_ERROR(log->Append(store_is_marked, {}).status());
    BF_RETURN_IF_ERROR(log->Sync().status());
  }
  return log;
}

absl::Status SqlLog::Recover(ObjectStore& store) {
  const absl::MutexLock lock(&metadata_mutex_);
  BF_ASSIGN_OR_RETURN(const uint64_t folded, metadata_.ReadFolded());
  BF_RETURN_IF_ERROR(RecordStart(folded));
  BF_RETURN_IF_ERROR(metadata_.Fold([&](MetadataDb::EntrySink fold) {
    return table_->ForEachGroup(folded, [&](const auto& group) { return FoldGroup(group, fold); });
  }));
  BF_ASSIGN_OR_RETURN(record_, metadata_.ReadFleet());
  if (record_.starts.empty() || record_.starts.back().position != table_->head()) {
    return absl::DataLossError(table_->name() + " is damaged: its tables lack this start");
  }
  objects_.emplace(store, record_.starts, options_.keep_garbage, *options_.clock);
  objects_->SetSynced(folded_ = table_->head());
  BF_RETURN_IF_ERROR(CheckStore());
  index_.emplace(*objects_, *options_.clock).RecoverShards(record_.shards);
  BF_RETURN_IF_ERROR(table_->ForEachGroup(0, [this](const stored_pb::Group& group) {
    index_->RecoverRow(group);
    return absl::OkStatus();
  }));
  const absl::MutexLock state_lock(&mutex_);
  position_ = synced_ = folded_;
  return absl::OkStatus();
}

absl::Status SqlLog::OpenFiles() {
  BF_ASSIGN_OR_RETURN(mark_, directory_->Open(kMarkName, Directory::Mode::kCreate));
  BF_ASSIGN_OR_RETURN(spare_, directory_->Open(kSpareName, Directory::Mode::kCreate));
  const absl::Status room = AllocateSpare();
  const absl::MutexLock lock(&mutex_);
  disk_full_ = room;
  return absl::OkStatus();
}

absl::Status SqlLog::RecordStart(uint64_t folded) {
  uint64_t mark = 0;
  if (!shared()) {
    BF_ASSIGN_OR_RETURN(mark, ReadSyncedMark(*directory_));
  }
  const uint64_t head = table_->head();
  if (head < std::max(mark, folded)) {
    return absl::DataLossError(absl::StrCat(
        table_->name(), " or its write-ahead log is damaged or missing: it lacks acknowledged ",
        "entries from position ", head + 1, " on; put it back from a backup"));
  }
  LogTable::Row row;
  stored_pb::Entry& entry = *row.group.add_entries();
  entry.set_position(head + 1);
  entry.mutable_start()->set_incarnation(RandomId());
  return table_->Append(row);
}

absl::Status SqlLog::CheckStore() {
  ObjectStore& store = objects_->store();
  BF_ASSIGN_OR_RETURN(const GarbageCollector::Newer newer, objects_->ListNewer());
  if (!newer.objects.empty()) {
    if (options_.accept_loss_until != newer.position) {
      return absl::DataLossError(
          absl::StrCat(StoreIsNewer(shared() ? table_->name() : directory_->path()).message(),
                       ". To go on without the later tasks, stop all daemons and start with "
                       "--accept-loss-until ",
                       newer.position));
    }
    BF_RETURN_IF_ERROR(table_->Confirm());  // Or they would be a later lead's.
    spdlog::warn("going on without the tasks that the log lacks, up to position {}",
                 newer.position);
    BF_RETURN_IF_ERROR(store.DeleteAll(newer.objects));
  }
  const std::string marker = objects_->MarkerName();
  // A shared log marks one store for good. Otherwise coordinators with different ones could each
  // mark its own, and then accept one another.
  const bool may_mark = shared() ? HasOnlyStarts(record_) : record_.shards.empty();
  // Also if it is there, since a start that was killed may not have synced it.
  if (may_mark) return store.Put(marker, {});
  std::string ignored;
  absl::Status found = store.Get(marker, ignored);
  if (!absl::IsNotFound(found)) return found;
  return absl::FailedPreconditionError(
      absl::StrCat("there is no ", store.Describe(marker),
                   ", so this is not the store of the fleet's books; name that one with --store",
                   record_.books.empty() ? ", or name an empty database" : ""));
}

absl::Status SqlLog::ReadCommits(BookNumber book, CommitSink sink) {
  const absl::MutexLock lock(&metadata_mutex_);
  return metadata_.ReadCommits(book, sink);
}

absl::StatusOr<uint64_t> SqlLog::Append(stored_pb::Entry& entry, EntryData data) {
  const uint64_t bytes = entry.ByteSizeLong() + data.frames.size();
  if (bytes > kMaxEntryBytes) {
    return absl::ResourceExhaustedError(absl::StrCat("the task's keys, labels and ranges take ",
                                                     FormatBytes(bytes), "; the limit is ",
                                                     FormatBytes(kMaxEntryBytes)));
  }
  const absl::MutexLock lock(&mutex_);
  BF_RETURN_IF_ERROR(health_);
  // Entries that free room, such as checkpoints and deletions, still get in.
  if (entry.has_commit()) BF_RETURN_IF_ERROR(disk_full_);
  if (pending_.size() == (writing_row_ ? 1 : 0) || pending_.back().bytes + bytes > kRowBytes) {
    pending_.emplace_back().since = options_.clock->Now();
  }
  PendingRow& pending = pending_.back();
  entry.set_position(++position_);
  ShiftInlineExtents(*pending.row.group.add_entries() = entry, pending.row.changes.size());
  pending.row.changes += data.frames;
  pending.bytes += bytes;
  const uint64_t change_bytes = ChangeBytes(entry);
  pending.change_bytes += change_bytes;
  pending_change_bytes_ += change_bytes;
  if (data.objects != nullptr) pending.objects.push_back(std::move(data.objects));
  return position_;
}

absl::StatusOr<uint64_t> SqlLog::Sync() { return Sync(/*confirm=*/false); }

absl::Status SqlLog::Confirm() { return Sync(/*confirm=*/shared()).status(); }

// One caller writes for all who wait. Any write that begins after the call confirms.
absl::StatusOr<uint64_t> SqlLog::Sync(bool confirm) {
  const absl::MutexLock lock(&mutex_);
  const auto is_done = [this, position = position_, writes = confirm ? writes_begun_ + 1 : 0] {
    mutex_.AssertReaderHeld();
    return synced_ >= position && writes_ended_ >= writes;
  };
  const auto can_go_on = [&] {
    mutex_.AssertReaderHeld();
    return writes_ended_ == writes_begun_ || is_done();
  };
  while (true) {
    mutex_.Await(absl::Condition(&can_go_on));
    BF_RETURN_IF_ERROR(health_);
    if (is_done()) return synced_;
    WriteOnce();
  }
}

void SqlLog::WriteOnce() {
  ++writes_begun_;
  writing_row_ = !pending_.empty();
  LogTable::Row* const row = writing_row_ ? &pending_.front().row : nullptr;
  mutex_.Unlock();
  const absl::Status written = row == nullptr ? table_->Confirm() : Write(*row);
  LogIndex::RowPin pin = written.ok() && row != nullptr ? index_->AddRow(row->group) : nullptr;
  mutex_.Lock();
  ++writes_ended_;
  writing_row_ = false;
  if (!written.ok()) {
    health_.Update(absl::UnavailableError(absl::StrCat("the log has failed: ", written.message())));
  }
  if (!written.ok() || row == nullptr) return;
  objects_->SetSynced(synced_ = row->position());
  unfolded_.push_back({std::move(pin), std::move(row->group)});
  pending_change_bytes_ -= pending_.front().change_bytes;
  pending_.pop_front();
}

absl::Status SqlLog::CheckHistory(uint64_t run, uint64_t position, const std::string& who) {
  if (HasPosition(record_.starts, run, position)) return absl::OkStatus();
  BF_RETURN_IF_ERROR(Confirm());  // It may have come from a later lead.
  if (!shared()) {
    return Fail(absl::DataLossError(absl::StrCat(
        who, " has come further than the coordinator, whose data directory must be an old copy; ",
        "use the right one, or stop the old daemons first")));
  }
  // Supervisors start daemons again, which then know nothing.
  objects_->RecordLoss(run, position).IgnoreError();
  return Fail(absl::DataLossError(
      absl::StrCat(who, " has come further than ", table_->name(), ", which has lost acknowledged ",
                   "tasks: it must be an old backup, or a standby that was not synchronous")));
}

absl::Status SqlLog::Write(const LogTable::Row& row) {
  absl::Status status = table_->Append(row);
  if (shared()) return status;
  if (absl::IsResourceExhausted(status)) {
    {
      const absl::MutexLock lock(&mutex_);
      disk_full_ = status;
    }
    spare_->Truncate(0).IgnoreError();
    status = table_->Append(row);
  }
  if (status.ok()) WriteSyncedMark(*mark_, row.position());
  return status;
}

absl::Status SqlLog::AllocateSpare() {
  BF_ASSIGN_OR_RETURN(const uint64_t free, directory_->FreeBytes());
  if (free < 2 * kSpareBytes) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the disk of ", directory_->path(), " is full"));
  }
  return spare_->Allocate(0, kSpareBytes);
}

void SqlLog::WhenSynced(SyncWaiter done) {
  absl::ReleasableMutexLock lock(&mutex_);
  const uint64_t synced = synced_;
  const bool is_synced = synced >= position_ && !shared();
  lock.Release();
  if (is_synced) return done(synced);
  const absl::MutexLock waiting(&waiters_mutex_);
  waiters_.push_back(std::move(done));
}

std::vector<std::function<void()>> SqlLog::SyncForWaiters() {
  std::vector<SyncWaiter> waiters;
  {
    const absl::MutexLock lock(&waiters_mutex_);
    waiters.swap(waiters_);
  }
  if (waiters.empty()) return {};
  const absl::StatusOr<uint64_t> synced = Sync(/*confirm=*/shared());
  std::vector<std::function<void()>> answers;
  answers.reserve(waiters.size());
  for (SyncWaiter& done : waiters) answers.emplace_back(std::bind_front(std::move(done), synced));
  return answers;
}

void SqlLog::AwaitWaiters() {
  const auto some_wait = [this] {
    waiters_mutex_.AssertReaderHeld();
    return !waiters_.empty();
  };
  const absl::MutexLock lock(&waiters_mutex_);
  waiters_mutex_.AwaitWithTimeout(absl::Condition(&some_wait), kPollInterval);
}

uint64_t SqlLog::synced() const {
  const absl::MutexLock lock(&mutex_);
  return synced_;
}

absl::Status SqlLog::health() const {
  const absl::MutexLock lock(&mutex_);
  return health_;
}

absl::Status SqlLog::Fail(const absl::Status& cause) {
  const absl::MutexLock lock(&mutex_);
  health_.Update(cause);
  return health_;
}

// Tasks that wait for their sync count too, or others would be let into the same room.
double SqlLog::fullness() const {
  const uint64_t pending = pending_change_bytes_;  // First, since they move into the index.
  return static_cast<double>(pending + bytes()) / static_cast<double>(options_.byte_limit);
}

absl::Duration SqlLog::FullFor() const {
  const absl::MutexLock lock(&mutex_);
  return std::max(options_.clock->Now() - full_since_, absl::ZeroDuration());
}

void SqlLog::Maintain() {
  const absl::MutexLock lock(&metadata_mutex_);
  const MonotonicTime now = options_.clock->Now();
  const bool is_full = fullness() >= 1;
  bool lacks_room = false;
  {
    const absl::MutexLock state_lock(&mutex_);
    if (!health_.ok()) return;
    full_since_ = is_full ? std::min(full_since_, now) : kNever;
    lacks_room = !disk_full_.ok();
  }
  if (now < next_fold_ && fullness() < 0.5) return;
  next_fold_ = now + kFoldInterval;
  absl::Status status = FoldAndDeleteRows();
  status.Update(table_->read_failure());
  // With SQLite nothing is lost meanwhile, but the log cannot shrink.
  if (shared() && !status.ok()) return Fail(absl::UnavailableError(status.message())).IgnoreError();
  LogOnce(status, last_maintenance_);
  if (!lacks_room || !AllocateSpare().ok()) return;
  const absl::MutexLock state_lock(&mutex_);
  disk_full_ = absl::OkStatus();
}

absl::Status SqlLog::FoldAndDeleteRows() {
  {
    const absl::MutexLock lock(&mutex_);
    std::ranges::move(unfolded_, std::back_inserter(folding_));
    unfolded_.clear();
  }
  if (!folding_.empty()) {
    const std::span<const UnfoldedRow> rows = folding_;
    // A fold whose last sync failed looks done, and only the next one makes it durable.
    BF_RETURN_IF_ERROR(metadata_.Fold([rows](MetadataDb::EntrySink fold) {
      for (const UnfoldedRow& row : rows) BF_RETURN_IF_ERROR(FoldGroup(row.group, fold));
      return absl::OkStatus();
    }));
    folded_ = *folding_.back().pin;
    folding_.clear();
  }
  // One that cannot be deleted now is found again at the next start.
  const std::vector<uint64_t> released = index_->TakeReleasedRows();
  for (size_t first = 0; first < released.size(); first += kRowsPerDelete) {
    absl::Status deleted = table_->Delete(
        std::span(released).subspan(first, std::min(kRowsPerDelete, released.size() - first)));
    if (absl::IsResourceExhausted(deleted)) return deleted;
    // Later rows would rest on a write that may not have reached the disk.
    if (!deleted.ok()) return Fail(absl::UnavailableError(deleted.message()));
  }
  return absl::OkStatus();
}

void SqlLog::CollectGarbage() {
  if (health().ok()) LogOnce(objects_->Collect(), last_collection_);
}

void SqlLog::Describe(v1::FleetStatus& status) const {
  status.set_database(table_->name());
  status.set_store(objects_->store().Describe(""));
  status.set_term(record_.starts.size());
  const uint64_t folded = folded_;
  const absl::MutexLock lock(&mutex_);
  status.set_fold_lag_entries(synced_ - folded);
  if (pending_.empty()) return;
  status.set_commit_lag_seconds(
      absl::ToDoubleSeconds(options_.clock->Now() - pending_.front().since));
}

absl::StatusOr<std::vector<LoggedChange>> SqlLog::ReadChanges(ShardKey shard, LogPosition after,
                                                              uint64_t until, uint64_t max_bytes) {
  return ReplayShard(*index_, *table_, objects_->store(), shard, after, until, max_bytes);
}

}  // namespace binfleet
