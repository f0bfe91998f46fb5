#include "server/coordinator/log/log_index.h"

#include <algorithm>
#include <utility>

namespace binfleet {
namespace {

uint64_t BytesOfExtents(const stored_pb::Commit& commit, bool in_segment) {
  uint64_t bytes = 0;
  for (const stored_pb::Commit::Delivery& delivery : commit.deliveries()) {
    for (const stored_pb::Commit::Extent& extent : delivery.extents()) {
      if (extent.has_part() == in_segment) bytes += extent.bytes();
    }
  }
  return bytes;
}

uint64_t BytesOfRow(const stored_pb::Group& group) {
  uint64_t bytes = group.ByteSizeLong();
  for (const stored_pb::Entry& entry : group.entries()) {
    bytes += BytesOfExtents(entry.commit(), /*in_segment=*/false);
  }
  return bytes;
}

}  // namespace

LogIndex::~LogIndex() { shards_.clear(); }

LogIndex::RowPin LogIndex::PinRow(uint64_t row, uint64_t bytes) {
  bytes_ += bytes;
  return {new uint64_t(row), [this, bytes](const uint64_t* released) {
            const std::unique_ptr<const uint64_t> owned(released);
            bytes_ -= bytes;
            const absl::MutexLock lock(&released_mutex_);
            released_rows_.push_back(*released);
          }};
}

std::shared_ptr<const void> LogIndex::PinSegment(const stored_pb::Commit& commit, uint64_t bytes) {
  uint32_t parts = 0;
  for (const stored_pb::Commit::Delivery& delivery : commit.deliveries()) {
    for (const auto& extent : delivery.extents()) parts = std::max(parts, extent.part() + 1);
  }
  bytes_ += bytes;
  return {this, [this, bytes, pin = objects_.Pin(commit.segment(), parts)](const void* /*self*/) {
            bytes_ -= bytes;
          }};
}

void LogIndex::RecoverShards(std::span<const FleetRecord::Shard> shards) {
  const absl::MutexLock lock(&mutex_);
  for (const FleetRecord::Shard& recovered : shards) {
    Shard& shard = shards_[recovered.key];
    shard.saved = recovered.saved;
    for (const worker_pb::Checkpoint& checkpoint : recovered.checkpoints) {
      shard.checkpoints.push_back(objects_.Pin(checkpoint.name(), checkpoint.parts()));
    }
  }
}

void LogIndex::RecoverRow(const stored_pb::Group& group) {
  const uint64_t bytes = BytesOfRow(group);
  const RowPin row = PinRow(group.entries().rbegin()->position(), bytes);
  const absl::MutexLock lock(&mutex_);
  for (const stored_pb::Entry& entry : group.entries()) {
    AddCommit(entry, row, bytes, /*adds_shards=*/false);
  }
}

LogIndex::RowPin LogIndex::AddRow(const stored_pb::Group& group) {
  const uint64_t bytes = BytesOfRow(group);
  RowPin row = PinRow(group.entries().rbegin()->position(), bytes);
  const absl::MutexLock lock(&mutex_);
  for (const stored_pb::Entry& entry : group.entries()) {
    if (entry.removed() != 0) RemoveBook(entry.removed());
    for (const BookNumber book : entry.damage().books()) RemoveBook(book);
    AddCommit(entry, row, bytes, /*adds_shards=*/true);
    if (entry.has_checkpoint()) AddCheckpoint(entry.checkpoint());
  }
  return row;
}

void LogIndex::AddCommit(const stored_pb::Entry& entry, const RowPin& row, uint64_t row_bytes,
                         bool adds_shards) {
  const stored_pb::Commit& commit = entry.commit();
  const uint64_t segment_bytes = BytesOfExtents(commit, /*in_segment=*/true);
  const auto segment = segment_bytes == 0 ? nullptr : PinSegment(commit, segment_bytes);
  for (const stored_pb::Commit::Delivery& delivery : commit.deliveries()) {
    const ShardKey key = {commit.book(), delivery.shard()};
    if (!adds_shards && !shards_.contains(key)) continue;
    Shard& shard = shards_[key];
    const LogPosition last = {entry.position(), delivery.changes() - 1};
    if (last <= shard.saved) continue;
    if (shard.unsaved.empty() || shard.unsaved.back().row != row) {
      shard.unsaved.push_back({.row = row, .pinned_bytes = row_bytes, .added = clock_.Now()});
      shard.pinned_bytes += row_bytes;
    }
    Reference& reference = shard.unsaved.back();
    reference.last = last;
    for (const stored_pb::Commit::Extent& extent : delivery.extents()) {
      reference.own_bytes += extent.bytes();
      shard.own_bytes += extent.bytes();
    }
    if (std::ranges::none_of(delivery.extents(), &stored_pb::Commit::Extent::has_part)) continue;
    reference.segments.push_back(segment);
    reference.pinned_bytes += segment_bytes;
    shard.pinned_bytes += segment_bytes;
  }
}

void LogIndex::AddCheckpoint(const stored_pb::Checkpoint& checkpoint) {
  const auto found = shards_.find({checkpoint.book(), checkpoint.shard()});
  if (found == shards_.end()) return;  // Its book has gone.
  Shard& shard = found->second;
  shard.saved = LogPosition::Of(checkpoint.place());
  if (!checkpoint.objects().delta()) shard.checkpoints.clear();
  shard.checkpoints.push_back(
      objects_.Pin(checkpoint.objects().name(), checkpoint.objects().parts()));
  for (; !shard.unsaved.empty() && shard.unsaved.front().last <= shard.saved;
       shard.unsaved.pop_front()) {
    shard.own_bytes -= shard.unsaved.front().own_bytes;
    shard.pinned_bytes -= shard.unsaved.front().pinned_bytes;
  }
}

void LogIndex::RemoveBook(BookNumber book) {
  shards_.erase(shards_.lower_bound({book}), shards_.lower_bound({book + 1}));
}

std::optional<LogIndex::Reference> LogIndex::FindNext(ShardKey shard, LogPosition after) const {
  const absl::MutexLock lock(&mutex_);
  const auto found = shards_.find(shard);
  if (found == shards_.end()) return std::nullopt;
  const auto next = std::ranges::upper_bound(found->second.unsaved, after, {}, &Reference::last);
  return next == found->second.unsaved.end() ? std::nullopt : std::optional(*next);
}

std::vector<CommitLog::Unsaved> LogIndex::ListUnsaved() const {
  const absl::MutexLock lock(&mutex_);
  std::vector<CommitLog::Unsaved> all;
  for (const auto& [key, shard] : shards_) {
    if (shard.unsaved.empty()) continue;
    all.push_back(
        {key, shard.saved, shard.own_bytes, shard.pinned_bytes, shard.unsaved.front().added});
  }
  return all;
}

std::vector<uint64_t> LogIndex::TakeReleasedRows() {
  const absl::MutexLock lock(&released_mutex_);
  return std::exchange(released_rows_, {});
}

}  // namespace binfleet
