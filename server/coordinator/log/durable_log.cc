#include "server/coordinator/log/durable_log.h"

#include <algorithm>

#include "core/cancel_check.h"
#include "core/status.h"
#include "server/coordinator/log/replay.h"
#include "server/protocol/random_id.h"
#include "spdlog/spdlog.h"

namespace binfleet {
namespace {

constexpr uint64_t kMaxSegmentBytes = uint64_t{64} << 20;
constexpr uint64_t kMinSegments = 8;  // In a full log.
constexpr absl::Duration kApplyInterval = absl::Seconds(1);

}  // namespace

absl::StatusOr<std::unique_ptr<DurableLog>> DurableLog::Open(Directory& directory,
                                                             const DurableLogOptions& options) {
  BF_ASSIGN_OR_RETURN(MetadataDb database, MetadataDb::Open(directory));
  BF_ASSIGN_OR_RETURN(const SegmentCursor cursor, database.ReadCursor());
  std::unique_ptr<DurableLog> log(new DurableLog(directory, options, std::move(database)));
  const uint64_t segment_bytes = std::min(kMaxSegmentBytes, options.byte_limit / kMinSegments);
  BF_ASSIGN_OR_RETURN(log->writer_, SegmentWriter::Open(directory, cursor, segment_bytes));
  stored_pb::Entry entry;
  entry.mutable_start()->set_incarnation(RandomId());
  BF_RETURN_IF_ERROR(log->Append(entry, {}).status());
  BF_RETURN_IF_ERROR(log->SyncAndApply().status());
  const absl::MutexLock lock(&log->database_mutex_);
  BF_ASSIGN_OR_RETURN(log->record_, log->database_.ReadFleet());
  log->sync_thread_ = std::jthread(&DurableLog::RunSyncs, log.get());
  log->maintenance_thread_ = std::jthread(&DurableLog::RunMaintenance, log.get());
  return log;
}

DurableLog::~DurableLog() {
  stop_.Notify();
  const absl::MutexLock lock(&sync_mutex_);
  stop_syncing_ = true;
}

void DurableLog::AddFrame(const Packet& change, std::vector<Packet>& frames) const {
  frames.push_back(std::make_shared<const std::string>(FrameHeader(*change)));
  frames.push_back(change);
}

void DurableLog::WhenSynced(SyncWaiter done) {
  const uint64_t position = writer_->position();
  if (const uint64_t synced = writer_->synced(); synced >= position) return done(synced);
  const absl::MutexLock lock(&sync_mutex_);
  sync_waiters_.push_back(std::move(done));
}

void DurableLog::RunSyncs() {
  const auto has_work = [this] {
    sync_mutex_.AssertReaderHeld();
    return stop_syncing_ || !sync_waiters_.empty();
  };
  while (true) {
    std::vector<SyncWaiter> waiters;
    {
      const absl::MutexLock lock(&sync_mutex_, absl::Condition(&has_work));
      waiters.swap(sync_waiters_);
    }
    if (waiters.empty()) return;
    const absl::StatusOr<uint64_t> synced = Sync();
    for (const SyncWaiter& done : waiters) done(synced);
  }
}

void DurableLog::RunMaintenance() {
  absl::Status last;
  // A checkpoint falls due only once its changes are in the database.
  const absl::Duration interval = std::min(kApplyInterval, options_.checkpoint_interval);
  MonotonicTime due = options_.clock->Now() + interval;
  for (bool stopping = false; !stopping;) {
    stopping = stop_.WaitForNotificationWithTimeout(kPollInterval);
    if (!NoteIfFull() && !stopping && options_.clock->Now() < due) continue;
    due = options_.clock->Now() + interval;
    const absl::Status status = SyncAndApply().status();
    // Nothing is lost meanwhile, but no segment can be removed.
    if (!status.ok() && status != last) spdlog::error("{}", std::string(status.message()));
    last = status;
  }
}

absl::Status DurableLog::Replay(WorkerId worker, std::map<BookNumber, Gap> gaps, ChangeSink send,
                                LossSink lose) {
  return ReplaySegments(directory_, writer_->ListSegments(), worker, std::move(gaps), send, lose);
}

bool DurableLog::NoteIfFull() {
  const bool is_full = fullness() >= 1;
  const absl::MutexLock lock(&mutex_);
  full_since_ = is_full ? std::min(full_since_, options_.clock->Now()) : kNever;
  return is_full;
}

absl::Duration DurableLog::FullFor() const {
  const absl::MutexLock lock(&mutex_);
  return std::max(options_.clock->Now() - full_since_, absl::ZeroDuration());
}

absl::Status DurableLog::ReadCommits(BookNumber book, CommitSink sink) {
  const absl::MutexLock lock(&database_mutex_);
  return database_.ReadCommits(book, sink);
}

absl::StatusOr<std::vector<Progress>> DurableLog::SyncAndApply() {
  BF_RETURN_IF_ERROR(writer_->Sync(writer_->position()).status());
  const absl::MutexLock lock(&database_mutex_);
  BF_RETURN_IF_ERROR(ApplyToDatabase());
  return progress_;
}

absl::Status DurableLog::ApplyToDatabase() {
  const uint64_t synced = writer_->synced();
  if (synced == applied_) return absl::OkStatus();
  std::set<uint64_t> segments;
  for (const LogSegment& segment : writer_->ListSegments()) segments.insert(segment.first);
  BF_ASSIGN_OR_RETURN(const SegmentCursor cursor, database_.ReadCursor());
  SegmentReader reader(directory_, std::move(segments), cursor);
  BF_RETURN_IF_ERROR(database_.Apply(reader, synced));
  BF_ASSIGN_OR_RETURN(const std::vector<Progress> all, database_.ReadProgress());
  progress_ = all;
  NoteUnsaved(all);
  BF_RETURN_IF_ERROR(writer_->RemoveSegments([&](const LogSegment& segment) {
    return segment.last <= synced && std::ranges::none_of(all, [&](const Progress& progress) {
             return progress.unsaved() && progress.since <= segment.last &&
                    progress.last.position >= segment.first;
           });
  }));
  applied_ = synced;
  return absl::OkStatus();
}

void DurableLog::NoteUnsaved(const std::vector<Progress>& all) {
  const absl::MutexLock lock(&mutex_);
  const auto before = std::exchange(unsaved_, {});
  for (const Progress& progress : all) {
    if (!progress.unsaved()) continue;
    const std::pair key(progress.worker, progress.book);
    const auto known = before.find(key);
    const bool same = known != before.end() && known->second.progress.saved == progress.saved;
    unsaved_[key] = {progress, same ? known->second.noticed : options_.clock->Now()};
  }
}

uint64_t DurableLog::CheckpointHorizon() const {
  if (fullness() >= 1 || writer_->disk_full()) return UINT64_MAX;
  if (writer_->bytes() < options_.byte_limit / 2) return 0;
  // The newest quarter is exempt. Otherwise a worker that is away, and pins old segments, would
  // make the others checkpoint without pause.
  const std::vector<LogSegment> segments = writer_->ListSegments();
  uint64_t bytes = 0;
  for (auto segment = segments.rbegin(); segment != segments.rend(); ++segment) {
    if ((bytes += segment->bytes) >= options_.byte_limit / 4) return segment->first;
  }
  return 0;
}

std::vector<BookNumber> DurableLog::DueCheckpoints(WorkerId worker) const {
  const uint64_t horizon = CheckpointHorizon();
  const MonotonicTime long_ago = options_.clock->Now() - options_.checkpoint_interval;
  const absl::MutexLock lock(&mutex_);
  std::vector<BookNumber> books;
  for (auto found = unsaved_.lower_bound({worker, 0});
       found != unsaved_.end() && found->first.first == worker; ++found) {
    const Unsaved& unsaved = found->second;
    if (unsaved.progress.since < horizon || unsaved.noticed <= long_ago) {
      books.push_back(unsaved.progress.book);
    }
  }
  return books;
}

}  // namespace binfleet
