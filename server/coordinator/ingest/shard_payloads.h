#ifndef BINFLEET_SERVER_COORDINATOR_INGEST_SHARD_PAYLOADS_H_
#define BINFLEET_SERVER_COORDINATOR_INGEST_SHARD_PAYLOADS_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/tile_set.h"
#include "server/coordinator/placement/histogram_state.h"

namespace binfleet {

// What one task has for one histogram in one shard.
struct ShardPayload {
  ShardId shard = 0;
  TileSet tiles;  // That the changes touch.
  // Serialized, without their home and position. The log and the call to the worker share these
  // bytes. One that has been spilled to disk is null.
  std::vector<Packet> changes;
};

// One task's payloads for one histogram, and its claims on the ranges or replicas that they go to.
class ShardPayloads {
 public:
  using Slot = uint32_t;  // A position in all().

  explicit ShardPayloads(HistogramState& histogram) : histogram_(histogram) {}
  ShardPayloads(const ShardPayloads&) = delete;
  ShardPayloads& operator=(const ShardPayloads&) = delete;
  ~ShardPayloads() { histogram_.ranges.Release(claimed_); }

  // For a replicated histogram: claims the replica that takes all tiles until the next call.
  absl::Status NextReplica();
  // Claims the tile's range, if need be.
  absl::StatusOr<Slot> SlotOfTile(uint64_t tile);

  TileSet& tiles(Slot slot) { return payloads_[slot].tiles; }
  void Add(Slot slot, worker_pb::Change change);

  // Fails as soon as it is certain that the workers could never hold its tiles. Their numbers
  // would otherwise take more memory here than the rows do.
  absl::Status CheckFit();
  uint64_t largest_budget() const { return capacity_.largest; }  // Once it has a payload.
  bool cannot_fit() const { return cannot_fit_; }

  const HistogramState& histogram() const { return histogram_; }
  std::span<ShardPayload> all() { return payloads_; }

  uint64_t change_bytes() const { return change_bytes_; }  // Spilled or not.
  uint64_t bookkeeping_bytes() const;

  // Makes its assignments final.
  void Commit() { histogram_.ranges.Commit(claimed_); }

 private:
  Slot SlotOfShard(ShardId shard);

  HistogramState& histogram_;
  std::vector<ShardPayload> payloads_;
  ShardTable::Capacity capacity_;
  std::optional<Slot> replica_;
  absl::flat_hash_map<uint64_t, Slot> slot_of_range_;
  std::vector<uint64_t> claimed_;  // The assigner's units.
  uint64_t change_bytes_ = 0;
  bool cannot_fit_ = false;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_INGEST_SHARD_PAYLOADS_H_
