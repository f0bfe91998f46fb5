#include "server/coordinator/ingest/row_partitioner.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/status.h"
#include "proto/column_codec.h"

namespace binfleet {
namespace {

// The cache has a group for each so many entries, so that it never outweighs the task. At its
// largest it covers 2^34 cells.
constexpr uint64_t kEntriesPerGroup = 4;
constexpr uint64_t kMaxGroups = uint64_t{1} << 16;

// Appends value(i) for each i of `positions`, and returns the bytes.
template <typename T, typename Value>
size_t Gather(std::span<const uint32_t> positions, const Value& value, v1::Array& array) {
  std::string& data = *array.mutable_data();
  data.reserve(std::bit_ceil(data.size() + positions.size() * sizeof(T)));
  T* next = static_cast<T*>(GrowArray(TypeOf<T>(), positions.size(), array));
  for (const uint32_t i : positions) *next++ = static_cast<T>(value(i));
  return positions.size() * sizeof(T);
}

// Each value of `column` belongs to `repeat` entries.
size_t GatherColumn(std::span<const uint32_t> positions, const Column& column, size_t repeat,
                    v1::Column& message) {
  if (!column.is_array()) {
    SetColumn(column, message);
    return 0;
  }
  return VisitType(column.type, [&](auto zero) {
    using T = decltype(zero);
    const auto* values = static_cast<const T*>(column.data);
    const auto value = [=](size_t i) { return values[repeat == 1 ? i : i / repeat]; };
    return Gather<T>(positions, value, *message.mutable_array());
  });
}

}  // namespace

RowPartitioner::RowPartitioner(ShardPayloads& payloads)
    : payloads_(payloads),
      tile_shift_(payloads.histogram().layout->tile_shift()),
      group_shift_(std::min(RangeShift(*payloads.histogram().layout) - tile_shift_, 6)) {}

uint64_t RowPartitioner::bytes() const {
  uint64_t bytes = groups_.size() * sizeof(TileGroup);
  for (const OutputBuffer& buffer : buffers_) {
    // The change's arrays grow by doubling.
    bytes += 2 * buffer.bytes + buffer.positions.capacity() * sizeof(uint32_t);
  }
  return bytes;
}

absl::Status RowPartitioner::Partition(const BinnedRows& rows) {
  const auto values = [](const Column& column) {
    return Values(column.type, column.scalar, column.bits);
  };
  const bool wide = rows.end - 1 > UINT32_MAX;
  const RowFormat format = {wide, values(rows.weight), values(rows.sample)};
  if (std::exchange(format_, format) != format) CloseAll();
  BF_RETURN_IF_ERROR(AssignRows(rows));

  const auto cell = [cells = rows.cells](size_t i) { return cells[i]; };
  for (Slot slot = 0; slot < buffers_.size(); ++slot) {
    OutputBuffer& buffer = buffers_[slot];
    if (buffer.positions.empty()) continue;
    worker_pb::Entries& entries = *buffer.change.mutable_entries();
    size_t bytes = wide ? Gather<uint64_t>(buffer.positions, cell, *entries.mutable_cells())
                        : Gather<uint32_t>(buffer.positions, cell, *entries.mutable_cells());
    bytes += GatherColumn(buffer.positions, rows.weight, 1, *entries.mutable_weight());
    bytes += GatherColumn(buffer.positions, rows.sample, rows.width, *entries.mutable_sample());
    payloads_.Count(slot, buffer.positions.size(), 0);
    buffer.positions.clear();
    buffer.bytes += bytes;
    // A little early, or the next rows would double the arrays for their last few bytes.
    if (buffer.bytes + 2 * bytes > kBatchBytes) Close(slot);
  }
  return absl::OkStatus();
}

absl::Status RowPartitioner::AssignRows(const BinnedRows& rows) {
  const int tile_shift = tile_shift_;
  const int group_shift = group_shift_;
  entries_ += rows.cells.size();
  const uint64_t all = ((rows.end - 1) >> tile_shift >> group_shift) + 1;
  const uint64_t wanted = std::min({all, entries_ / kEntriesPerGroup + 1, kMaxGroups});
  if (wanted > groups_.size()) {
    const std::vector<TileGroup> old =
        std::exchange(groups_, std::vector<TileGroup>(std::bit_ceil(wanted)));
    for (const TileGroup& group : old) {
      if (group.touched != 0) groups_[group.number & (groups_.size() - 1)] = group;
    }
  }
  const std::span<TileGroup> groups = groups_;
  const std::span<const uint64_t> cells = rows.cells;
  for (uint32_t i = 0; i < cells.size(); ++i) {
    if (cells[i] == kDropped) continue;
    const uint64_t tile = cells[i] >> tile_shift;
    const uint64_t number = tile >> group_shift;
    TileGroup& group = groups[number & (groups.size() - 1)];
    if (group.number != number) [[unlikely]] {
      BF_RETURN_IF_ERROR(Replace(group, cells.subspan(i)));
    }
    group.touched |= uint64_t{1} << (tile % 64);
    buffers_[group.slot].positions.push_back(uint32_t{i});
  }
  return absl::OkStatus();
}

absl::Status RowPartitioner::Replace(TileGroup& group, std::span<const uint64_t> cells) {
  const uint64_t tile = cells.front() >> tile_shift_;
  if (payloads_.NeedsPrefetch(tile)) {
    std::vector<uint64_t> tiles;
    for (const uint64_t cell : cells) {
      if (cell != kDropped) tiles.push_back(cell >> tile_shift_);
    }
    BF_RETURN_IF_ERROR(payloads_.Prefetch(std::move(tiles)));
  }
  BF_ASSIGN_OR_RETURN(const Slot slot, payloads_.SlotOfTile(tile));
  CountTiles(group);
  group = {.number = tile >> group_shift_, .slot = slot};
  if (slot >= buffers_.size()) buffers_.resize(slot + 1);
  return absl::OkStatus();
}

// A group that comes back to the cache is counted again.
void RowPartitioner::CountTiles(const TileGroup& group) {
  if (group.touched != 0) payloads_.Count(group.slot, 0, std::popcount(group.touched));
}

void RowPartitioner::Close(Slot slot) {
  OutputBuffer& buffer = buffers_[slot];
  if (buffer.bytes == 0) return;
  buffer.bytes = 0;
  payloads_.Add(slot, std::exchange(buffer.change, {}));
}

void RowPartitioner::CloseAll() {
  for (Slot slot = 0; slot < buffers_.size(); ++slot) Close(slot);
}

void RowPartitioner::Flush() {
  CloseAll();
  for (const TileGroup& group : std::exchange(groups_, {})) CountTiles(group);
  entries_ = 0;
  buffers_.clear();
}

}  // namespace binfleet
