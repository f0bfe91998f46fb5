#ifndef BINFLEET_SERVER_COORDINATOR_INGEST_ROW_PARTITIONER_H_
#define BINFLEET_SERVER_COORDINATOR_INGEST_ROW_PARTITIONER_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "core/batch.h"
#include "server/coordinator/ingest/entries_buffer.h"
#include "server/coordinator/ingest/shard_payloads.h"

namespace binfleet {

// Rows that have been binned, with `width` weights each.
struct BinnedRows {
  std::span<const uint64_t> cells;  // For each weight; kDropped for none.
  uint64_t end = 0;                 // No cell reaches it.
  size_t width = 1;
  Column weight;
  Column sample;  // For each row.
};

// Splits binned rows by the shard that owns their tiles. Every row of a task passes through here,
// so it caches the owners of recent tiles, and fills large changes across batches.
class RowPartitioner {
 public:
  explicit RowPartitioner(ShardPayloads& payloads);

  // After an error the partitioner is of no further use.
  absl::Status Partition(const BinnedRows& rows);

  // Adds its changes and its counts of tiles to the payloads, and empties its cache.
  void Flush();

  // The memory that it holds.
  uint64_t bytes() const;

 private:
  using Slot = ShardPayloads::Slot;

  // Up to 64 tiles in a row, all of one range.
  struct TileGroup {
    uint64_t number = kDropped;
    uint64_t touched = 0;  // A bit for each tile of the 64 that it lies among.
    uint32_t bucket = 0;
  };

  // The groups that some rows brought into the cache. Their owners are looked up together.
  struct Misses {
    std::vector<uint64_t> tiles;     // The first of each.
    std::vector<TileGroup> evicted;  // Those that have left it again.
  };

  // All that rows must agree on to share a change: wide cells, then weights and samples.
  using Values = std::tuple<ColumnType, bool, uint64_t>;
  using RowFormat = std::tuple<bool, Values, Values>;

  void SetFormat(bool wide, const BinnedRows& rows);
  void GrowCache(const BinnedRows& rows);
  Misses FindBuckets(std::span<const uint64_t> cells, std::span<uint32_t> buckets);
  [[gnu::noinline]] void Replace(TileGroup& group, uint64_t number, Misses& misses);
  absl::Status ResolveMisses(Misses misses, std::span<uint32_t> buckets);
  void CountTiles(const TileGroup& group);
  void Close(Slot slot);
  void CloseAll();

  ShardPayloads& payloads_;
  const int tile_shift_;
  const int group_shift_;          // From a tile to its group.
  std::vector<TileGroup> groups_;  // A direct-mapped cache, which grows with `entries_`.
  uint64_t entries_ = 0;
  std::vector<EntriesBuffer> buffers_;  // By slot.
  std::optional<RowFormat> format_;
  std::string head_;  // For EntriesBuffer::Take, in that format.
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_INGEST_ROW_PARTITIONER_H_
