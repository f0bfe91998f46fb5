#include "server/coordinator/ingest/shard_payloads.h"

#include <utility>

#include "core/status.h"
#include "server/protocol/change_codec.h"

namespace binfleet {
namespace {

// A claim's entries here, in the assigner and in its colocation, with their tables' slack.
constexpr uint64_t kClaimBytes = 160;

}  // namespace

absl::Status ShardPayloads::NextReplica() {
  BF_ASSIGN_OR_RETURN(const ShardId replica, claims_.ClaimReplica());
  units_.push_back(replica);
  owners_.push_back(replica);
  replica_ = SlotOfShard(replica);
  return absl::OkStatus();
}

ShardPayloads::Slot ShardPayloads::SlotOfShard(ShardId shard) {
  const auto [found, added] = slot_of_shard_.try_emplace(shard, payloads_.size());
  if (added) payloads_.push_back({.shard = shard});
  return found->second;
}

absl::StatusOr<ShardPayloads::Slot> ShardPayloads::SlotOfTile(uint64_t tile) {
  const uint64_t range = tile >> tiles_shift_;
  if (replica_) {
    payloads_[*replica_].ranges.Insert(range);
    return *replica_;
  }
  if (const auto found = slot_of_range_.find(range); found != slot_of_range_.end()) {
    return found->second;
  }
  BF_ASSIGN_OR_RETURN(const ShardId owner, claims_.ClaimRange(range));
  units_.push_back(range);
  owners_.push_back(owner);
  const Slot slot = SlotOfShard(owner);
  payloads_[slot].ranges.Insert(range);
  return slot_of_range_[range] = slot;
}

absl::StatusOr<std::vector<ShardPayloads::Slot>> ShardPayloads::SlotsOfTiles(
    std::span<const uint64_t> tiles) {
  std::vector<uint64_t> ranges(tiles.begin(), tiles.end());
  for (uint64_t& range : ranges) range >>= tiles_shift_;
  std::vector<ShardId> owners(ranges.size());
  if (!replica_) {
    claims_.FindCommitted(ranges, owners);
    BF_RETURN_IF_ERROR(claims_.PrefetchRanges(ranges));
  }
  std::vector<Slot> slots(ranges.size());
  for (size_t i = 0; i < ranges.size(); ++i) {
    if (owners[i] == 0) {
      BF_ASSIGN_OR_RETURN(slots[i], SlotOfTile(tiles[i]));
    } else {
      slots[i] = SlotOfShard(owners[i]);
      payloads_[slots[i]].ranges.Insert(ranges[i]);
    }
  }
  return slots;
}

absl::Status ShardPayloads::Prefetch(std::vector<uint64_t> tiles) {
  for (uint64_t& tile : tiles) tile >>= tiles_shift_;
  return claims_.PrefetchRanges(tiles);
}

void ShardPayloads::MoveInto(RoutedHistogram& routed) {
  routed.units = std::move(units_);
  routed.owners = std::move(owners_);
  routed.payloads = std::move(payloads_);
}

void ShardPayloads::Add(Slot slot, worker_pb::Change change) {
  change.set_histogram(claims_.index());
  Add(slot, Pack(change));
}

void ShardPayloads::Add(Slot slot, Packet change) {
  change_bytes_ += Footprint(*payloads_[slot].changes.emplace_back(std::move(change)));
}

uint64_t ShardPayloads::bookkeeping_bytes() const {
  uint64_t bytes = units_.size() * kClaimBytes;
  for (const ShardPayload& payload : payloads_) {
    bytes += payload.ranges.memory_bytes() + payload.changes.capacity() * sizeof(Packet);
  }
  return bytes;
}

}  // namespace binfleet
