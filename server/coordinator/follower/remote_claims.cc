#include "server/coordinator/follower/remote_claims.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/status.h"
#include "proto/column_codec.h"
#include "proto/spec_codec.h"

namespace binfleet {

std::optional<uint64_t> RemoteClaims::FindBlock(const BlockLabels& labels) const {
  const auto found = blocks_.find(labels);
  return found == blocks_.end() ? known_->FindBlock(labels) : found->second;
}

std::optional<ShardId> RemoteClaims::FindRange(uint64_t range) const {
  const auto found = ranges_.find(range);
  return found == ranges_.end() ? known_->FindRange(range) : found->second;
}

StageStream::Answer RemoteClaims::Ask(lead_pb::StageRequest::Claim claim, size_t count) {
  lead_pb::StageRequest request;
  claim.set_histogram(histogram().name);
  claim.set_index(index());
  *request.mutable_claim() = std::move(claim);
  StageStream::Answer answer = lead_.AskAndWait(request);
  if (!answer.ok() || std::cmp_equal(answer->granted_size(), count)) return answer;
  return absl::InternalError("the lead's answer to a claim is malformed");
}

absl::Status RemoteClaims::PrefetchBlocks(std::span<const BlockLabels> blocks) {
  for (auto next = blocks.begin(); next != blocks.end();) {
    lead_pb::StageRequest::Claim claim;
    std::vector<const BlockLabels*> asked;
    for (size_t bytes = 0; next != blocks.end() && bytes < kBatchBytes; ++next) {
      if (FindBlock(*next)) continue;
      bytes += sizeof(v1::Block) + (*claim.add_blocks() = ToProto(*next)).ByteSizeLong();
      asked.push_back(&*next);
    }
    if (asked.empty()) break;
    BF_ASSIGN_OR_RETURN(const lead_pb::StageResponse answer, Ask(std::move(claim), asked.size()));
    for (int i = 0; i < answer.granted_size(); ++i) {
      const lead_pb::StageResponse::Granted& granted = answer.granted(i);
      if (granted.committed()) {
        known_->AddBlock(*asked[i], granted.value());
      } else {
        blocks_[*asked[i]] = granted.value();
      }
    }
  }
  return absl::OkStatus();
}

absl::Status RemoteClaims::PrefetchRanges(std::span<const uint64_t> ranges) {
  std::vector<uint64_t> asked(ranges.begin(), ranges.end());
  std::ranges::sort(asked);
  asked.erase(std::unique(asked.begin(), asked.end()), asked.end());
  std::erase_if(asked, [this](uint64_t range) { return FindRange(range).has_value(); });
  if (asked.empty()) return absl::OkStatus();
  lead_pb::StageRequest::Claim claim;
  claim.mutable_ranges()->Add(asked.begin(), asked.end());
  BF_ASSIGN_OR_RETURN(const lead_pb::StageResponse answer, Ask(std::move(claim), asked.size()));
  for (int i = 0; i < answer.granted_size(); ++i) {
    const auto owner = static_cast<ShardId>(answer.granted(i).value());
    if (answer.granted(i).committed()) {
      known_->AddRange(asked[i], owner);
    } else {
      ranges_[asked[i]] = owner;
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> RemoteClaims::ClaimBlock(const BlockLabels& labels) {
  BF_RETURN_IF_ERROR(PrefetchBlocks({&labels, 1}));
  return *FindBlock(labels);
}

absl::StatusOr<ShardId> RemoteClaims::ClaimRange(uint64_t range) {
  if (NeedsPrefetch(range)) BF_RETURN_IF_ERROR(PrefetchRanges({&range, 1}));
  return *FindRange(range);
}

absl::StatusOr<ShardId> RemoteClaims::ClaimReplica() {
  if (const std::optional<ShardId> replica = known_->NextReplica()) return *replica;
  lead_pb::StageRequest::Claim claim;
  claim.set_replica(true);
  BF_ASSIGN_OR_RETURN(const lead_pb::StageResponse answer, Ask(std::move(claim), 1));
  const auto replica = static_cast<ShardId>(answer.granted(0).value());
  if (answer.granted(0).committed()) known_->AddReplica(replica);
  return replica;
}

}  // namespace binfleet
