#include "server/coordinator/log/segment_writer.h"

#include <utility>

#include "core/status.h"
#include "server/storage/frame.h"

namespace binfleet {
namespace {

constexpr uint64_t kPartBytes = uint64_t{32} << 20;

}  // namespace

void AppendExtent(const Extent& extent, Extents& extents) {
  Extent* last = extents.empty() ? nullptr : &*extents.rbegin();
  if (last == nullptr || last->has_part() != extent.has_part() || last->part() != extent.part() ||
      last->offset() + last->bytes() != extent.offset()) {
    *extents.Add() = extent;
    return;
  }
  last->set_bytes(last->bytes() + extent.bytes());
  last->set_changes(last->changes() + extent.changes());
}

void AppendInline(const std::string& change, EntryData& data, Extents& extents) {
  Extent extent;
  extent.set_offset(data.frames.size());
  data.frames.append(FrameHeader(change)).append(change);
  extent.set_bytes(data.frames.size() - extent.offset());
  extent.set_changes(1);
  AppendExtent(extent, extents);
}

absl::Status SegmentWriter::Add(Packet change, Extents& extents) {
  if (offset_ >= kPartBytes) BF_RETURN_IF_ERROR(Flush());
  if (pieces_.empty()) {
    offset_ =
        pieces_.emplace_back(std::make_shared<const std::string>(FormatFrame("segment")))->size();
  }
  const Packet& header =
      pieces_.emplace_back(std::make_shared<const std::string>(FrameHeader(*change)));
  Extent extent;
  extent.set_part(part_);
  extent.set_offset(offset_);
  extent.set_bytes(header->size() + change->size());
  extent.set_changes(1);
  AppendExtent(extent, extents);
  offset_ += extent.bytes();
  pieces_.push_back(std::move(change));
  return absl::OkStatus();
}

absl::Status SegmentWriter::Flush() {
  if (pieces_.empty()) return absl::OkStatus();
  std::vector<std::string_view> views;
  views.reserve(pieces_.size());
  for (const Packet& piece : pieces_) views.emplace_back(*piece);
  BF_RETURN_IF_ERROR(store_.Put(PartName(name_, part_++), views));
  pieces_.clear();
  offset_ = 0;
  return absl::OkStatus();
}

}  // namespace binfleet
