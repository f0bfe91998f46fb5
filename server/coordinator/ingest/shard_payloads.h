#ifndef BINFLEET_SERVER_COORDINATOR_INGEST_SHARD_PAYLOADS_H_
#define BINFLEET_SERVER_COORDINATOR_INGEST_SHARD_PAYLOADS_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/tile_set.h"
#include "server/coordinator/ingest/routed_task.h"
#include "server/coordinator/placement/claims.h"

namespace binfleet {

// One task's payloads for one histogram, and its claims on the ranges or replicas that they go to.
class ShardPayloads {
 public:
  using Slot = uint32_t;  // A position in all().

  explicit ShardPayloads(Claims& claims)
      : claims_(claims),
        tiles_shift_(RangeShift(*histogram().layout) - histogram().layout->tile_shift()) {}

  // For a replicated histogram: claims the replica that takes all tiles until the next call.
  absl::Status NextReplica();
  // Claims the tile's range, if need be, and notes it in the payload.
  absl::StatusOr<Slot> SlotOfTile(uint64_t tile);
  // The same for many, and much faster for ranges that have been committed.
  absl::StatusOr<std::vector<Slot>> SlotsOfTiles(std::span<const uint64_t> tiles);

  // If the lead must be asked for the tile's range, the next tiles had better go along.
  bool NeedsPrefetch(uint64_t tile) const {
    return !replica_ && claims_.NeedsPrefetch(tile >> tiles_shift_);
  }
  absl::Status Prefetch(std::vector<uint64_t> tiles);
  // See ShardPayload.
  void Count(Slot slot, uint64_t entries, uint64_t tiles) {
    payloads_[slot].entries += entries;
    payloads_[slot].tiles += tiles;
  }
  void Add(Slot slot, worker_pb::Change change);
  void Add(Slot slot, Packet change);  // It must have the histogram's index.

  uint64_t largest_budget() const { return claims_.largest_budget(); }

  const ValidatedBooking& histogram() const { return claims_.histogram(); }
  uint32_t index() const { return claims_.index(); }
  std::span<ShardPayload> all() { return payloads_; }

  uint64_t change_bytes() const { return change_bytes_; }  // Spilled or not.
  uint64_t bookkeeping_bytes() const;

  // Leaves this of no further use.
  void MoveInto(RoutedHistogram& routed);

 private:
  Slot SlotOfShard(ShardId shard);

  Claims& claims_;
  const int tiles_shift_;  // From a tile to its range.
  std::vector<ShardPayload> payloads_;
  std::optional<Slot> replica_;
  absl::flat_hash_map<ShardId, Slot> slot_of_shard_;
  absl::flat_hash_map<uint64_t, Slot> slot_of_range_;  // Of those that it has claimed.
  std::vector<uint64_t> units_;                        // The ranges or replicas.
  std::vector<ShardId> owners_;
  uint64_t change_bytes_ = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_INGEST_SHARD_PAYLOADS_H_
