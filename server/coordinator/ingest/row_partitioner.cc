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

// Appends value(i) for each i of `picks`, and returns the bytes.
template <typename T, typename Value>
size_t Gather(std::span<const uint32_t> picks, const Value& value, v1::Array& array) {
  std::string& data = *array.mutable_data();
  data.reserve(std::bit_ceil(data.size() + picks.size() * sizeof(T)));
  T* next = static_cast<T*>(GrowArray(TypeOf<T>(), picks.size(), array));
  for (const uint32_t i : picks) *next++ = static_cast<T>(value(i));
  return picks.size() * sizeof(T);
}

// Each value of `column` belongs to `repeat` entries.
size_t GatherColumn(std::span<const uint32_t> picks, const Column& column, size_t repeat,
                    v1::Column& message) {
  if (!column.is_array()) {
    SetColumn(column, message);
    return 0;
  }
  return VisitType(column.type, [&](auto zero) {
    using T = decltype(zero);
    const auto* values = static_cast<const T*>(column.data);
    const auto value = [=](size_t i) { return values[repeat == 1 ? i : i / repeat]; };
    return Gather<T>(picks, value, *message.mutable_array());
  });
}

// The limits on memory count bytes, and not the room after them.
void Trim(v1::Array& array) {
  std::string& data = *array.mutable_data();
  if (data.capacity() > data.size() + data.size() / 4) data.shrink_to_fit();
}

}  // namespace

RowPartitioner::RowPartitioner(BatchRouter& router)
    : router_(router),
      tile_shift_(router.layout_.tile_shift()),
      group_shift_(std::min(router.histogram().ranges.range_shift() - tile_shift_, 6)) {}

absl::Status RowPartitioner::Deal(const BinnedRows& rows) {
  const auto values = [](const Column& column) {
    return Values(column.type, column.scalar, column.bits);
  };
  const bool wide = rows.end - 1 > UINT32_MAX;
  const Form form = {wide, values(rows.weight), values(rows.sample)};
  if (std::exchange(form_, form) != form) CloseAll();
  BF_RETURN_IF_ERROR(Pick(rows));

  const auto cell = [cells = rows.cells](size_t i) { return cells[i]; };
  for (BatchRouter::Slot slot = 0; slot < hands_.size(); ++slot) {
    Hand& hand = hands_[slot];
    if (hand.picks.empty()) continue;
    worker_pb::Entries& entries = *hand.change.mutable_entries();
    size_t bytes = wide ? Gather<uint64_t>(hand.picks, cell, *entries.mutable_cells())
                        : Gather<uint32_t>(hand.picks, cell, *entries.mutable_cells());
    bytes += GatherColumn(hand.picks, rows.weight, 1, *entries.mutable_weight());
    bytes += GatherColumn(hand.picks, rows.sample, rows.width, *entries.mutable_sample());
    hand.picks.clear();
    hand.bytes += bytes;
    bytes_ += bytes;
    // A little early, or the next rows would double the arrays for their last few bytes.
    if (hand.bytes + 2 * bytes > kBatchBytes) Close(slot);
  }
  return absl::OkStatus();
}

absl::Status RowPartitioner::Pick(const BinnedRows& rows) {
  const int tile_shift = tile_shift_;
  const int group_shift = group_shift_;
  entries_ += rows.cells.size();
  const uint64_t all = ((rows.end - 1) >> tile_shift >> group_shift) + 1;
  const uint64_t wanted = std::min({all, entries_ / kEntriesPerGroup + 1, kMaxGroups});
  if (wanted > groups_.size()) {
    const std::vector<Group> old =
        std::exchange(groups_, std::vector<Group>(std::bit_ceil(wanted)));
    for (const Group& group : old) {
      if (group.touched != 0) groups_[group.number & (groups_.size() - 1)] = group;
    }
  }
  const std::span<Group> groups = groups_;
  const std::span<const uint64_t> cells = rows.cells;
  for (uint32_t i = 0; i < cells.size(); ++i) {
    if (cells[i] == kDropped) continue;
    const uint64_t tile = cells[i] >> tile_shift;
    const uint64_t number = tile >> group_shift;
    Group& group = groups[number & (groups.size() - 1)];
    if (group.number != number) [[unlikely]] {
      BF_RETURN_IF_ERROR(Replace(group, tile));
    }
    group.touched |= uint64_t{1} << (tile % 64);
    hands_[group.slot].picks.push_back(uint32_t{i});
  }
  return absl::OkStatus();
}

absl::Status RowPartitioner::Replace(Group& group, uint64_t tile) {
  BF_ASSIGN_OR_RETURN(const BatchRouter::Slot slot, router_.SlotOfTile(tile));
  Report(group);
  group = {.number = tile >> group_shift_, .slot = slot};
  if (slot >= hands_.size()) hands_.resize(slot + 1);
  return absl::OkStatus();
}

void RowPartitioner::Report(const Group& group) {
  const uint64_t origin = (group.number << group_shift_) / 64 * 64;
  // Each step takes the lowest run of ones.
  for (uint64_t bits = group.touched; bits != 0; bits &= bits + (bits & -bits)) {
    const int first = std::countr_zero(bits);
    const Run tiles = {origin + first, static_cast<uint64_t>(std::countr_one(bits >> first))};
    router_.payloads_[group.slot].tiles.InsertCells(tiles, /*tile_shift=*/0);
  }
}

void RowPartitioner::Close(BatchRouter::Slot slot) {
  Hand& hand = hands_[slot];
  if (hand.bytes == 0) return;
  bytes_ -= std::exchange(hand.bytes, 0);
  worker_pb::Entries& entries = *hand.change.mutable_entries();
  Trim(*entries.mutable_cells());
  for (v1::Column* column : {entries.mutable_weight(), entries.mutable_sample()}) {
    if (column->has_array()) Trim(*column->mutable_array());
  }
  router_.Add(slot, std::exchange(hand.change, {}));
}

void RowPartitioner::CloseAll() {
  for (BatchRouter::Slot slot = 0; slot < hands_.size(); ++slot) Close(slot);
}

void RowPartitioner::Flush() {
  CloseAll();
  for (const Group& group : std::exchange(groups_, {})) Report(group);
  entries_ = 0;
}

}  // namespace binfleet
