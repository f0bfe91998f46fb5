#include "server/coordinator/log/durable_log.h"

#include <algorithm>

#include "core/cancel_check.h"
#include "core/status.h"
#include "server/protocol/random_id.h"
#include "spdlog/spdlog.h"

namespace binfleet {
namespace {

constexpr uint64_t kMaxSegmentBytes = uint64_t{64} << 20;
constexpr uint64_t kMinSegments = 8;  // In a full journal.
constexpr absl::Duration kFoldInterval = absl::Seconds(1);

}  // namespace

absl::StatusOr<std::unique_ptr<DurableLog>> DurableLog::Open(Directory& directory,
                                                             const DurableLogOptions& options) {
  BF_ASSIGN_OR_RETURN(MetadataDb catalog, MetadataDb::Open(directory));
  BF_ASSIGN_OR_RETURN(const SegmentCursor cursor, catalog.ReadCursor());
  std::unique_ptr<DurableLog> archive(new DurableLog(directory, options, std::move(catalog)));
  BF_ASSIGN_OR_RETURN(
      archive->journal_,
      SegmentWriter::Open(directory, cursor,
                          std::min(kMaxSegmentBytes, options.journal_limit / kMinSegments)));
  stored_pb::Entry entry;
  entry.mutable_start()->set_incarnation(RandomId());
  BF_RETURN_IF_ERROR(archive->journal_->Append(entry, {}).status());
  BF_RETURN_IF_ERROR(archive->SyncAndApply().status());
  const absl::MutexLock lock(&archive->catalog_mutex_);
  BF_ASSIGN_OR_RETURN(archive->record_, archive->catalog_.ReadFleet());
  archive->thread_ = std::thread(&DurableLog::Run, archive.get());
  return archive;
}

DurableLog::~DurableLog() {
  stop_.Notify();
  if (thread_.joinable()) thread_.join();
}

void DurableLog::Run() {
  absl::Status last;
  // A checkpoint falls due only once its changes have been folded.
  const absl::Duration interval = std::min(kFoldInterval, options_.checkpoint_interval);
  absl::Time due = absl::Now() + interval;
  for (bool stopping = false; !stopping;) {
    stopping = stop_.WaitForNotificationWithTimeout(kPollInterval);
    if (!NoteIfFull() && !stopping && absl::Now() < due) continue;
    due = absl::Now() + interval;
    const absl::Status status = SyncAndApply().status();
    // Nothing is lost meanwhile, but the journal cannot be cut.
    if (!status.ok() && status != last) spdlog::error("{}", std::string(status.message()));
    last = status;
  }
}

bool DurableLog::NoteIfFull() {
  const bool is_full = full();
  const absl::MutexLock lock(&mutex_);
  full_since_ = is_full ? std::min(full_since_, absl::Now()) : absl::InfiniteFuture();
  return is_full;
}

absl::Duration DurableLog::FullFor() const {
  const absl::MutexLock lock(&mutex_);
  return std::max(absl::Now() - full_since_, absl::ZeroDuration());
}

absl::Status DurableLog::ReadCommits(BookNumber book, MetadataDb::CommitSink sink) {
  const absl::MutexLock lock(&catalog_mutex_);
  return catalog_.ReadCommits(book, sink);
}

absl::StatusOr<std::vector<Progress>> DurableLog::SyncAndApply() {
  BF_RETURN_IF_ERROR(journal_->Sync(journal_->position()).status());
  const absl::MutexLock lock(&catalog_mutex_);
  BF_RETURN_IF_ERROR(Fold());
  return progress_;
}

absl::Status DurableLog::Fold() {
  const uint64_t synced = journal_->synced();
  if (synced == folded_) return absl::OkStatus();
  std::set<uint64_t> segments;
  for (const Segment& segment : journal_->ListSegments()) segments.insert(segment.first);
  BF_ASSIGN_OR_RETURN(const SegmentCursor cursor, catalog_.ReadCursor());
  SegmentReader reader(directory_, std::move(segments), cursor);
  BF_RETURN_IF_ERROR(catalog_.Fold(reader, synced));
  BF_ASSIGN_OR_RETURN(const std::vector<Progress> all, catalog_.ReadProgress());
  progress_ = all;
  NoteUnsaved(all);
  BF_RETURN_IF_ERROR(journal_->Cut([&](const Segment& segment) {
    return segment.last <= synced && std::ranges::none_of(all, [&](const Progress& progress) {
             return progress.unsaved() && progress.since <= segment.last &&
                    progress.last.position >= segment.first;
           });
  }));
  folded_ = synced;
  return absl::OkStatus();
}

void DurableLog::NoteUnsaved(const std::vector<Progress>& all) {
  const absl::MutexLock lock(&mutex_);
  const auto before = std::exchange(unsaved_, {});
  for (const Progress& progress : all) {
    if (!progress.unsaved()) continue;
    const std::pair share(progress.worker, progress.book);
    const auto known = before.find(share);
    const bool same = known != before.end() && known->second.progress.saved == progress.saved;
    unsaved_[share] = {progress, same ? known->second.noticed : absl::Now()};
  }
}

uint64_t DurableLog::CrowdedUntil() const {
  if (full() || journal_->disk_full()) return UINT64_MAX;
  if (journal_->bytes() < options_.journal_limit / 2) return 0;
  // The newest quarter is let be. Else a worker that is away, and pins old segments, would have the
  // others save without pause.
  const std::vector<Segment> segments = journal_->ListSegments();
  uint64_t bytes = 0;
  for (auto segment = segments.rbegin(); segment != segments.rend(); ++segment) {
    if ((bytes += segment->bytes) >= options_.journal_limit / 4) return segment->first;
  }
  return 0;
}

std::vector<BookNumber> DurableLog::DueCheckpoints(WorkerId worker) const {
  const uint64_t crowded_until = CrowdedUntil();
  const absl::Time long_ago = absl::Now() - options_.checkpoint_interval;
  const absl::MutexLock lock(&mutex_);
  std::vector<BookNumber> books;
  for (auto share = unsaved_.lower_bound({worker, 0});
       share != unsaved_.end() && share->first.first == worker; ++share) {
    const Unsaved& unsaved = share->second;
    if (unsaved.progress.since < crowded_until || unsaved.noticed <= long_ago) {
      books.push_back(unsaved.progress.book);
    }
  }
  return books;
}

}  // namespace binfleet
