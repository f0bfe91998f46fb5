#include "server/coordinator/log/segment_writer.h"

#include <algorithm>
#include <utility>

#include "core/bytes.h"
#include "core/check.h"
#include "core/status.h"
#include "server/coordinator/log/file_names.h"

namespace binfleet {
namespace {

// Tasks leave this much of the disk, so that the database can be written and segments be removed.
constexpr uint64_t kSpareBytes = uint64_t{32} << 20;
// Room is taken in steps of up to this size, since a sync that changes a file's size is slower.
constexpr uint64_t kMaxStepBytes = uint64_t{4} << 20;
// Below this, copying a record into its neighbour costs less than a system call.
constexpr size_t kSmallBytes = 64 << 10;
constexpr size_t kMaxEntryBytes = size_t{512} << 20;

// The mark is never synced itself, so it may be old or torn.
absl::StatusOr<uint64_t> ReadMark(Directory& directory) {
  stored_pb::Synced mark;
  const absl::Status status = ReadFile(directory, kMarkName, kMarkName, mark);
  if (absl::IsNotFound(status) || absl::IsDataLoss(status)) return 0;
  BF_RETURN_IF_ERROR(status);
  return mark.position();
}

// Damage is left to whoever needs the segment.
absl::Status CheckVersion(Directory& directory, uint64_t segment) {
  const absl::Status status = SegmentReader(directory, {segment}, {segment - 1}).Next();
  return absl::IsDataLoss(status) ? absl::OkStatus() : status;
}

// After a sync has failed, Linux still shows the bytes, but takes them for written.
absl::Status WriteAgain(File& file, uint64_t offset, uint64_t end) {
  for (std::string bytes; offset < end; offset += bytes.size()) {
    bytes.resize(std::min(kMaxStepBytes, end - offset));
    BF_RETURN_IF_ERROR(file.Read(offset, bytes).status());
    BF_RETURN_IF_ERROR(file.Write(offset, bytes));
  }
  return absl::OkStatus();
}

absl::Status WriteParts(File& file, uint64_t offset, std::span<const Packet> parts) {
  const auto write = [&](std::string_view bytes) {
    if (bytes.empty()) return absl::OkStatus();
    return file.Write(std::exchange(offset, offset + bytes.size()), bytes);
  };
  std::string small;
  for (const Packet& part : parts) {
    const bool large = part->size() >= kSmallBytes;
    if (large || small.size() >= 4 * kSmallBytes)
      BF_RETURN_IF_ERROR(write(std::exchange(small, {})));
    if (large) {
      BF_RETURN_IF_ERROR(write(*part));
    } else {
      small += *part;
    }
  }
  return write(small);
}

absl::Status ReadWholeRecord(SegmentReader& reader) {
  BF_RETURN_IF_ERROR(reader.Next());
  for (int i = 0; i < reader.entry().commit().deliveries_size(); ++i) {
    BF_RETURN_IF_ERROR(reader.ReadChanges(i, [](const worker_pb::Change&) {}));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<SegmentWriter>> SegmentWriter::Open(Directory& directory,
                                                                   SegmentCursor trusted,
                                                                   uint64_t segment_bytes) {
  std::unique_ptr<SegmentWriter> writer(new SegmentWriter(directory, segment_bytes));
  const absl::MutexLock lock(&writer->mutex_);
  BF_RETURN_IF_ERROR(writer->Recover(trusted));
  return writer;
}

absl::Status SegmentWriter::Recover(SegmentCursor trusted) {
  BF_ASSIGN_OR_RETURN(const std::set<uint64_t> found, binfleet::ListSegments(directory_));
  for (const uint64_t segment : found) BF_RETURN_IF_ERROR(CheckVersion(directory_, segment));
  BF_ASSIGN_OR_RETURN(const uint64_t mark, ReadMark(directory_));
  SegmentReader reader(directory_, found, trusted);
  SegmentCursor end = trusted;
  SegmentCursor synced = trusted;
  absl::Status stop;
  while ((stop = ReadWholeRecord(reader)).ok()) {
    end = reader.cursor();
    if (end.position <= mark) synced = end;
  }
  if (!absl::IsDataLoss(stop)) return stop;

  // A segment is written only when those before it have been synced.
  bool had_synced = mark > end.position;
  for (auto later = found.upper_bound(end.position + 1); later != found.end(); ++later) {
    had_synced = had_synced || SegmentReader(directory_, found, {*later - 1}).Next().ok();
  }
  if (had_synced) {
    std::string cause(stop.message());
    // The record may have followed the last one, or have begun a segment.
    if (const uint64_t next = end.position + 1; end.segment != 0 && !found.contains(next)) {
      const uint64_t other = found.contains(end.segment) ? next : end.segment;
      absl::StrAppend(&cause, " or ", directory_.PathOf(SegmentName(other)), " is missing");
    }
    return absl::DataLossError(
        absl::StrCat(cause, ", and acknowledged tasks from position ", end.position + 1,
                     " on are in no other file; put the data directory back from a backup"));
  }

  for (auto segment = found.begin(); segment != found.end(); ++segment) {
    const std::string name = SegmentName(*segment);
    if (*segment > end.position) {
      BF_RETURN_IF_ERROR(directory_.Remove(name));
      continue;
    }
    BF_ASSIGN_OR_RETURN(const auto file, directory_.Open(name, Directory::Mode::kExisting));
    BF_ASSIGN_OR_RETURN(uint64_t size, file->Size());
    // A process that was killed leaves records that can be read, but would not survive.
    if (*segment == end.segment) {
      size = std::min(size, end.offset);
      BF_RETURN_IF_ERROR(file->Truncate(size));
      BF_RETURN_IF_ERROR(WriteAgain(*file, *segment == synced.segment ? synced.offset : 0, size));
      BF_RETURN_IF_ERROR(file->Sync());
    }
    const auto next = std::next(segment);
    const uint64_t last = next == found.end() ? end.position : std::min(end.position, *next - 1);
    segments_[*segment] = {*segment, last, size};
    bytes_ += size;
  }
  position_ = synced_ = end.position;
  BF_ASSIGN_OR_RETURN(mark_, directory_.Open(kMarkName, Directory::Mode::kCreate));
  return directory_.Sync();
}

absl::StatusOr<uint64_t> SegmentWriter::Append(stored_pb::Entry& entry,
                                               std::vector<Packet> frames) {
  if (const size_t size = entry.ByteSizeLong(); size > kMaxEntryBytes) {
    return absl::ResourceExhaustedError(absl::StrCat("the task's keys, labels and tiles take ",
                                                     FormatBytes(size), "; the limit is ",
                                                     FormatBytes(kMaxEntryBytes)));
  }
  const absl::MutexLock lock(&mutex_);
  BF_RETURN_IF_ERROR(health_);
  entry.set_position(position_ + 1);
  if (end_ >= segment_bytes_) open_.reset();
  std::string head = open_ == nullptr ? FormatFrame(kSegmentKind) : "";
  AppendFrame(entry, head);
  uint64_t bytes = head.size();
  for (const Packet& part : frames) bytes += part->size();
  const absl::Status room = MakeRoom(bytes, entry.has_commit());
  if (entry.has_commit()) disk_full_ = !room.ok();
  BF_RETURN_IF_ERROR(room);

  Queue(std::make_shared<const std::string>(std::move(head)));
  for (Packet& part : frames) Queue(std::move(part));
  return segments_.rbegin()->second.last = ++position_;
}

absl::Status SegmentWriter::MakeRoom(uint64_t bytes, bool for_task) {
  const uint64_t have = open_ == nullptr ? 0 : segments_.rbegin()->second.bytes;
  const uint64_t need = (open_ == nullptr ? 0 : end_) + bytes;
  if (need <= have) return absl::OkStatus();
  const uint64_t more = need - have + (for_task ? std::min(kMaxStepBytes, segment_bytes_ / 8) : 0);
  BF_ASSIGN_OR_RETURN(const uint64_t free, directory_.FreeBytes());
  if (for_task && free < more + kSpareBytes) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the coordinator's disk is full: the journal needs ", FormatBytes(more), " and leaves ",
        FormatBytes(kSpareBytes), " spare, but ", FormatBytes(free), " are free"));
  }
  const uint64_t first = position_ + 1;
  std::shared_ptr<File> file = open_;
  if (file == nullptr) {
    BF_ASSIGN_OR_RETURN(file, directory_.Open(SegmentName(first), Directory::Mode::kCreate));
  }
  if (const absl::Status status = file->Allocate(have, more); !status.ok()) {
    file->Truncate(have).IgnoreError();  // It may have taken all that there was.
    return Annotate(status, "the coordinator's disk");
  }
  if (open_ == nullptr) {
    open_ = std::move(file);
    end_ = 0;
    segments_[first] = {first};
  }
  segments_.rbegin()->second.bytes += more;
  bytes_ += more;
  return absl::OkStatus();
}

void SegmentWriter::Queue(Packet bytes) {
  if (queued_.empty() || queued_.back().file != open_) queued_.push_back({open_, end_});
  end_ += bytes->size();
  queued_.back().parts.push_back(std::move(bytes));
}

absl::StatusOr<uint64_t> SegmentWriter::Sync(uint64_t position) {
  std::vector<PendingWrite> writes;
  {
    const auto settled = [&] {
      mutex_.AssertReaderHeld();
      return synced_ >= position || !writing_;
    };
    const absl::MutexLock lock(&mutex_, absl::Condition(&settled));
    if (synced_ >= position) return synced_;
    BF_RETURN_IF_ERROR(health_);
    writing_ = true;
    position = position_;
    writes.swap(queued_);
  }
  absl::Status status = Write(writes, position);
  if (!status.ok()) status = Fail(status);
  const absl::MutexLock lock(&mutex_);
  writing_ = false;
  BF_RETURN_IF_ERROR(status);
  BF_CHECK(synced_ <= position && position <= position_);
  return synced_ = position;
}

// Clients try again, and find the task counted or not once the coordinator is back.
absl::Status SegmentWriter::Fail(const absl::Status& cause) {
  const absl::MutexLock lock(&mutex_);
  health_.Update(absl::UnavailableError(
      absl::StrCat("the coordinator's journal has failed: ", cause.message())));
  return health_;
}

absl::Status SegmentWriter::Write(const std::vector<PendingWrite>& writes, uint64_t position) {
  for (const PendingWrite& write : writes) {
    BF_RETURN_IF_ERROR(WriteParts(*write.file, write.offset, write.parts));
    BF_RETURN_IF_ERROR(write.file->Sync());
    if (write.offset == 0) BF_RETURN_IF_ERROR(directory_.Sync());
  }
  // It tells damage to the last records from a torn write, with no second sync to wait for.
  stored_pb::Synced mark;
  mark.set_position(position);
  std::string bytes = FormatFrame(kMarkName);
  AppendFrame(mark, bytes);
  mark_->Write(0, bytes).IgnoreError();
  return absl::OkStatus();
}

absl::Status SegmentWriter::health() const {
  const absl::MutexLock lock(&mutex_);
  return health_;
}

uint64_t SegmentWriter::position() const {
  const absl::MutexLock lock(&mutex_);
  return position_;
}

uint64_t SegmentWriter::synced() const {
  const absl::MutexLock lock(&mutex_);
  return synced_;
}

uint64_t SegmentWriter::bytes() const {
  const absl::MutexLock lock(&mutex_);
  return bytes_;
}

bool SegmentWriter::disk_full() const {
  const absl::MutexLock lock(&mutex_);
  return disk_full_;
}

std::vector<LogSegment> SegmentWriter::ListSegments() const {
  const absl::MutexLock lock(&mutex_);
  std::vector<LogSegment> segments;
  segments.reserve(segments_.size());
  for (const auto& [first, segment] : segments_) segments.push_back(segment);
  return segments;
}

absl::Status SegmentWriter::RemoveSegments(absl::FunctionRef<bool(const LogSegment&)> obsolete) {
  for (const LogSegment& segment : ListSegments()) {
    if (!obsolete(segment)) continue;
    {
      const absl::MutexLock lock(&mutex_);
      if (segments_.at(segment.first).last != segment.last) continue;
      if (segment.first == segments_.rbegin()->first) open_.reset();
    }
    BF_RETURN_IF_ERROR(directory_.Remove(SegmentName(segment.first)));
    const absl::MutexLock lock(&mutex_);
    bytes_ -= segment.bytes;
    segments_.erase(segment.first);
  }
  return absl::OkStatus();
}

}  // namespace binfleet
