#ifndef BINFLEET_SERVER_COORDINATOR_FOLLOWER_REMOTE_CLAIMS_H_
#define BINFLEET_SERVER_COORDINATOR_FOLLOWER_REMOTE_CLAIMS_H_

#include <memory>

#include "absl/container/flat_hash_map.h"
#include "server/coordinator/follower/claim_cache.h"
#include "server/coordinator/follower/stage_stream.h"
#include "server/coordinator/placement/claims.h"

namespace binfleet {

// Claims that the lead keeps for a follower's task. Committed ones need no call.
class RemoteClaims final : public Claims {
 public:
  RemoteClaims(std::shared_ptr<KnownHistogram> known, uint64_t largest_budget, StageStream& lead)
      : known_(std::move(known)), largest_budget_(largest_budget), lead_(lead) {}

  const ValidatedBooking& histogram() const override { return known_->booking(); }
  uint32_t index() const override { return known_->index(); }
  uint64_t largest_budget() const override { return largest_budget_; }

  absl::StatusOr<uint64_t> ClaimBlock(const BlockLabels& labels) override;
  absl::StatusOr<ShardId> ClaimRange(uint64_t range) override;
  absl::StatusOr<ShardId> ClaimReplica() override;

  absl::Status PrefetchBlocks(std::span<const BlockLabels> blocks) override;
  bool NeedsPrefetch(uint64_t range) const override { return !FindRange(range); }
  absl::Status PrefetchRanges(std::span<const uint64_t> ranges) override;

 private:
  std::optional<uint64_t> FindBlock(const BlockLabels& labels) const;
  std::optional<ShardId> FindRange(uint64_t range) const;
  // The answer has a grant for each of `count` claims.
  StageStream::Answer Ask(lead_pb::StageRequest::Claim claim, size_t count);

  const std::shared_ptr<KnownHistogram> known_;
  const uint64_t largest_budget_;
  StageStream& lead_;
  // Those that no task had committed.
  absl::flat_hash_map<BlockLabels, uint64_t, LabelHash> blocks_;
  absl::flat_hash_map<uint64_t, ShardId> ranges_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_FOLLOWER_REMOTE_CLAIMS_H_
