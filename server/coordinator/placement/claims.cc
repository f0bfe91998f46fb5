#include "server/coordinator/placement/claims.h"

#include "core/status.h"

namespace binfleet {

LocalClaims::~LocalClaims() {
  histogram_.blocks.Release(blocks_);
  histogram_.ranges.Release(units_);
}

absl::StatusOr<uint64_t> LocalClaims::ClaimBlock(const BlockLabels& labels) {
  BF_ASSIGN_OR_RETURN(const uint64_t number, histogram_.blocks.Claim(labels));
  return blocks_.emplace_back(number);
}

absl::StatusOr<ShardId> LocalClaims::ClaimRange(uint64_t range) {
  BF_ASSIGN_OR_RETURN(const ShardId owner, histogram_.ranges.ClaimRange(range));
  units_.push_back(range);
  return owner;
}

absl::StatusOr<ShardId> LocalClaims::ClaimReplica() {
  BF_ASSIGN_OR_RETURN(const ShardId replica, histogram_.ranges.ClaimReplica());
  units_.push_back(replica);
  return replica;
}

bool LocalClaims::Reclaim(std::span<const uint64_t> blocks, std::span<const uint64_t> units,
                          std::span<const ShardId> owners) {
  for (const uint64_t block : blocks) {
    if (!histogram_.blocks.Reclaim(block)) return false;
    blocks_.push_back(block);
  }
  for (size_t i = 0; i < units.size(); ++i) {
    if (i >= owners.size() || !histogram_.ranges.Reclaim(units[i], owners[i])) return false;
    units_.push_back(units[i]);
  }
  return true;
}

}  // namespace binfleet
