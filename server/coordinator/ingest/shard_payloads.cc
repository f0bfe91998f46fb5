#include "server/coordinator/ingest/shard_payloads.h"

#include <algorithm>

#include "core/bytes.h"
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
  const auto found = std::ranges::find(payloads_, shard, &ShardPayload::shard);
  if (found != payloads_.end()) return found - payloads_.begin();
  if (capacity_.total == 0) capacity_ = claims_.capacity();
  payloads_.push_back({.shard = shard});
  return payloads_.size() - 1;
}

absl::StatusOr<ShardPayloads::Slot> ShardPayloads::SlotOfTile(uint64_t tile) {
  if (replica_) return *replica_;
  const uint64_t range = tile >> tiles_shift_;
  if (const auto found = slot_of_range_.find(range); found != slot_of_range_.end()) {
    return found->second;
  }
  BF_RETURN_IF_ERROR(CheckFit());
  BF_ASSIGN_OR_RETURN(const ShardId owner, claims_.ClaimRange(range));
  units_.push_back(range);
  owners_.push_back(owner);
  return slot_of_range_[range] = SlotOfShard(owner);
}

absl::Status ShardPayloads::Prefetch(std::vector<uint64_t> tiles) {
  BF_RETURN_IF_ERROR(CheckFit());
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
  change_bytes_ += Footprint(*payloads_[slot].changes.emplace_back(Pack(change)));
}

absl::Status ShardPayloads::CheckFit() {
  const uint64_t tile_bytes = histogram().layout->tile_bytes();
  uint64_t tiles = 0;
  for (const ShardPayload& payload : payloads_) tiles += payload.tiles.CountAtLeast();
  if (capacity_.total == 0 || tiles <= capacity_.total / tile_bytes) return absl::OkStatus();
  cannot_fit_ = true;
  tiles = 0;
  for (const ShardPayload& payload : payloads_) tiles += payload.tiles.Count();
  return DoesNotFit(absl::StrCat("it needs at least ", FormatBytes(tiles * tile_bytes),
                                 ", and the workers hold ", FormatBytes(capacity_.total),
                                 "; add workers"));
}

uint64_t ShardPayloads::bookkeeping_bytes() const {
  uint64_t bytes = units_.size() * kClaimBytes;
  for (const ShardPayload& payload : payloads_) {
    bytes += payload.tiles.memory_bytes() + payload.changes.capacity() * sizeof(Packet);
  }
  return bytes;
}

}  // namespace binfleet
