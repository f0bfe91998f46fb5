#include "server/coordinator/log/segment_reader.h"

#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "core/status.h"

namespace binfleet {

std::string SegmentName(uint64_t segment) { return absl::StrFormat("%016d.journal", segment); }

absl::StatusOr<std::set<uint64_t>> ListSegments(const Directory& directory) {
  BF_ASSIGN_OR_RETURN(const std::vector<std::string> names, directory.List());
  std::set<uint64_t> segments;
  for (const std::string& name : names) {
    uint64_t segment = 0;
    if (absl::SimpleAtoi(absl::StripSuffix(name, ".journal"), &segment) &&
        name == SegmentName(segment)) {
      segments.insert(segment);
    }
  }
  return segments;
}

SegmentReader::SegmentReader(Directory& directory, std::set<uint64_t> segments, SegmentCursor after)
    : directory_(directory), segments_(std::move(segments)), cursor_(after) {}

absl::Status SegmentReader::OpenSegment(uint64_t segment) {
  BF_ASSIGN_OR_RETURN(file_, OpenWritten(directory_, SegmentName(segment)));
  BF_ASSIGN_OR_RETURN(size_, file_->Size());
  return absl::OkStatus();
}

absl::Status SegmentReader::Next() {
  SegmentCursor next = {cursor_.position + 1, cursor_.segment, cursor_.offset};
  if (segments_.contains(next.position) || !segments_.contains(next.segment)) {
    next = {next.position, next.position, 0};
  }
  if (file_ == nullptr || next.offset == 0) BF_RETURN_IF_ERROR(OpenSegment(next.segment));
  FrameReader frames(*file_, next.offset, size_);
  if (next.offset == 0) BF_RETURN_IF_ERROR(frames.ReadFormat(kSegmentKind));
  BF_RETURN_IF_ERROR(frames.Read(entry_));
  if (entry_.position() != next.position) return frames.Damaged();
  next.offset = changes_offset_ = frames.offset();
  for (const stored_pb::Commit::Delivery& delivery : entry_.commit().deliveries()) {
    if (delivery.changes() == 0 || delivery.bytes() > size_ - next.offset) return frames.Damaged();
    next.offset += delivery.bytes();
  }
  cursor_ = next;
  return absl::OkStatus();
}

absl::Status SegmentReader::ReadChanges(int delivery,
                                        absl::FunctionRef<void(worker_pb::Change)> take) const {
  const auto& deliveries = entry_.commit().deliveries();
  uint64_t offset = changes_offset_;
  for (int i = 0; i < delivery; ++i) offset += deliveries[i].bytes();
  FrameReader frames(*file_, offset, offset + deliveries[delivery].bytes());
  for (uint32_t part = 0; part < deliveries[delivery].changes(); ++part) {
    worker_pb::Change change;
    BF_RETURN_IF_ERROR(frames.Read(change));
    change.set_book(entry_.commit().book());
    change.set_position(entry_.position());
    change.set_part(part);
    take(std::move(change));
  }
  return absl::OkStatus();
}

}  // namespace binfleet
