#include "server/coordinator/ingest/row_partitioner.h"

#include <algorithm>
#include <bit>
#include <memory>
#include <numeric>
#include <utility>

#include "core/status.h"
#include "proto/column_codec.h"

namespace binfleet {
namespace {

// The cache has a group for each so many entries, so that it never outweighs the task. At its
// largest it covers 2^34 cells.
constexpr uint64_t kEntriesPerGroup = 4;
constexpr uint64_t kMaxGroups = uint64_t{1} << 16;

constexpr size_t kCacheLineBytes = 64;

// Each slot's bucket is its number plus one. Those beyond stand for the misses, in their order.
constexpr uint32_t kDroppedBucket = 0;

// The message of a column, without its array's data.
void SetForm(const Column& column, v1::Column& message) {
  if (!column.is_array()) return SetColumn(column, message);
  message.mutable_array()->set_type(static_cast<v1::Array::Type>(column.type));
}

// Sets `order` to the positions of the rows, bucket by bucket and otherwise as they came. Returns
// where each bucket starts in it, and the end. A single loop that counted and stored would take
// twice as long: each count would wait for the address of the store before it.
std::vector<uint32_t> SortByBucket(std::span<const uint32_t> buckets, size_t count,
                                   std::span<uint32_t> ranks, std::span<uint32_t> order) {
  std::vector<uint32_t> starts(count + 1);
  const size_t rows = buckets.size();
#pragma GCC unroll 4
  for (size_t i = 0; i < rows; ++i) ranks[i] = starts[buckets[i]]++;
  std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), uint32_t{0});
#pragma GCC unroll 4
  for (size_t i = 0; i < rows; ++i) ranks[i] += starts[buckets[i]];
#pragma GCC unroll 4
  for (size_t i = 0; i < rows; ++i) order[ranks[i]] = i;
  return starts;
}

// Appends value(i) for each i of `positions`.
template <typename T, typename Value>
void Gather(std::span<const uint32_t> positions, Value value, EntriesBuffer::Field field,
            EntriesBuffer& buffer) {
  const size_t count = positions.size();
  T* out = static_cast<T*>(buffer.Extend(field, count * sizeof(T)));
  // The processor's own prefetcher does not follow so many short streams.
  for (size_t i = 0; i < count; i += kCacheLineBytes / sizeof(T)) __builtin_prefetch(out + i, 1);
#pragma GCC unroll 4
  for (size_t i = 0; i < count; ++i) out[i] = static_cast<T>(value(positions[i]));
}

// Each value of `column` belongs to `repeat` entries.
void GatherColumn(std::span<const uint32_t> positions, const Column& column, size_t repeat,
                  EntriesBuffer::Field field, EntriesBuffer& buffer) {
  if (!column.is_array()) return;
  VisitType(column.type, [&](auto zero) {
    using T = decltype(zero);
    const auto* values = static_cast<const T*>(column.data);
    const auto own = [=](size_t i) { return values[i]; };
    const auto shared = [=](size_t i) { return values[i / repeat]; };
    repeat == 1 ? Gather<T>(positions, own, field, buffer)
                : Gather<T>(positions, shared, field, buffer);
  });
}

}  // namespace

RowPartitioner::RowPartitioner(ShardPayloads& payloads)
    : payloads_(payloads),
      tile_shift_(payloads.histogram().layout->tile_shift()),
      group_shift_(std::min(RangeShift(*payloads.histogram().layout) - tile_shift_, 6)) {}

uint64_t RowPartitioner::bytes() const {
  uint64_t bytes = groups_.size() * sizeof(TileGroup);
  for (const EntriesBuffer& buffer : buffers_) bytes += sizeof(buffer) + buffer.memory_bytes();
  return bytes;
}

absl::Status RowPartitioner::Partition(const BinnedRows& rows) {
  const bool wide = rows.end - 1 > UINT32_MAX;
  SetFormat(wide, rows);
  GrowCache(rows);
  const size_t count = rows.cells.size();
  // NOLINTNEXTLINE(*-avoid-c-arrays): a vector would zero it.
  const auto scratch = std::make_unique_for_overwrite<uint32_t[]>(3 * count);
  const std::span buckets(scratch.get(), count);
  const std::span ranks(scratch.get() + count, count);
  const std::span order(scratch.get() + 2 * count, count);
  BF_RETURN_IF_ERROR(ResolveMisses(FindBuckets(rows.cells, buckets), buckets));
  const std::vector<uint32_t> starts = SortByBucket(buckets, buffers_.size() + 1, ranks, order);

  const auto cell = [cells = rows.cells.data()](size_t i) { return cells[i]; };
  for (Slot slot = 0; slot < buffers_.size(); ++slot) {
    const auto positions = order.subspan(starts[slot + 1], starts[slot + 2] - starts[slot + 1]);
    if (positions.empty()) continue;
    EntriesBuffer& buffer = buffers_[slot];
    wide ? Gather<uint64_t>(positions, cell, EntriesBuffer::kCells, buffer)
         : Gather<uint32_t>(positions, cell, EntriesBuffer::kCells, buffer);
    GatherColumn(positions, rows.weight, 1, EntriesBuffer::kWeight, buffer);
    GatherColumn(positions, rows.sample, rows.width, EntriesBuffer::kSample, buffer);
    payloads_.Count(slot, positions.size(), 0);
    if (buffer.bytes() >= kBatchBytes - kBatchBytes / 8) Close(slot);
  }
  return absl::OkStatus();
}

void RowPartitioner::SetFormat(bool wide, const BinnedRows& rows) {
  const auto values = [](const Column& column) {
    return Values(column.type, column.scalar, column.bits);
  };
  const RowFormat format = {wide, values(rows.weight), values(rows.sample)};
  if (format == format_) return;
  CloseAll();
  format_ = format;
  worker_pb::Change change;
  change.set_histogram(payloads_.index());
  worker_pb::Entries& entries = *change.mutable_entries();
  entries.mutable_cells()->set_type(wide ? v1::Array::TYPE_UINT64 : v1::Array::TYPE_UINT32);
  SetForm(rows.weight, *entries.mutable_weight());
  SetForm(rows.sample, *entries.mutable_sample());
  head_ = change.SerializeAsString();
}

void RowPartitioner::GrowCache(const BinnedRows& rows) {
  entries_ += rows.cells.size();
  const uint64_t all = ((rows.end - 1) >> tile_shift_ >> group_shift_) + 1;
  const uint64_t wanted = std::min({all, entries_ / kEntriesPerGroup + 1, kMaxGroups});
  if (wanted <= groups_.size()) return;
  const std::vector<TileGroup> old =
      std::exchange(groups_, std::vector<TileGroup>(std::bit_ceil(wanted)));
  for (const TileGroup& group : old) {
    if (group.touched != 0) groups_[group.number & (groups_.size() - 1)] = group;
  }
}

RowPartitioner::Misses RowPartitioner::FindBuckets(std::span<const uint64_t> cells,
                                                   std::span<uint32_t> buckets) {
  const int tile_shift = tile_shift_;
  const int group_shift = group_shift_;
  TileGroup* const groups = groups_.data();
  const uint64_t mask = groups_.size() - 1;
  const size_t count = cells.size();
  Misses misses;
#pragma GCC unroll 4
  for (size_t i = 0; i < count; ++i) {
    const uint64_t tile = cells[i] >> tile_shift;
    const uint64_t number = tile >> group_shift;
    TileGroup& group = groups[number & mask];
    // kDropped lies beyond every group, so it needs no test of its own.
    if (group.number != number) [[unlikely]] {
      if (cells[i] == kDropped) {
        buckets[i] = kDroppedBucket;
        continue;
      }
      Replace(group, number, misses);
    }
    group.touched |= uint64_t{1} << (tile % 64);
    buckets[i] = group.bucket;
  }
  return misses;
}

void RowPartitioner::Replace(TileGroup& group, uint64_t number, Misses& misses) {
  const size_t first_miss = buffers_.size() + 1;
  if (group.bucket >= first_miss) {
    misses.evicted.push_back(group);
  } else {
    CountTiles(group);
  }
  group = {.number = number, .bucket = static_cast<uint32_t>(first_miss + misses.tiles.size())};
  misses.tiles.push_back(number << group_shift_);
}

absl::Status RowPartitioner::ResolveMisses(Misses misses, std::span<uint32_t> buckets) {
  if (misses.tiles.empty()) return absl::OkStatus();
  BF_ASSIGN_OR_RETURN(const std::vector<Slot> slots, payloads_.SlotsOfTiles(misses.tiles));
  std::vector<uint32_t> resolved(buffers_.size() + 1);
  std::iota(resolved.begin(), resolved.end(), 0);
  for (const Slot slot : slots) resolved.push_back(slot + 1);
  buffers_.resize(payloads_.all().size());
  const auto resolve = [&resolved](uint32_t& bucket) { bucket = resolved[bucket]; };
  std::ranges::for_each(buckets, resolve);
  // In this order, so that each place in the cache gets the bucket of its last miss.
  for (size_t i = 0; i < slots.size(); ++i) {
    groups_[misses.tiles[i] >> group_shift_ & (groups_.size() - 1)].bucket = slots[i] + 1;
  }
  for (TileGroup& group : misses.evicted) {
    resolve(group.bucket);
    CountTiles(group);
  }
  return absl::OkStatus();
}

// A group that comes back to the cache is counted again.
void RowPartitioner::CountTiles(const TileGroup& group) {
  if (group.touched != 0) payloads_.Count(group.bucket - 1, 0, std::popcount(group.touched));
}

void RowPartitioner::Close(Slot slot) {
  if (buffers_[slot].bytes() > 0) payloads_.Add(slot, buffers_[slot].Take(head_));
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
