#ifndef BINFLEET_SERVER_COORDINATOR_PLACEMENT_CLAIMS_H_
#define BINFLEET_SERVER_COORDINATOR_PLACEMENT_CLAIMS_H_

#include <cstdint>
#include <span>
#include <vector>

#include "server/coordinator/placement/histogram_state.h"

namespace binfleet {

// What one open task has claimed in one histogram: numbers for its blocks, and shards for its
// ranges or replicas. A claim holds until this is destroyed, and for good if the task commits. Not
// thread-safe.
class Claims {
 public:
  virtual ~Claims() = default;

  virtual const ValidatedBooking& histogram() const = 0;
  virtual uint32_t index() const = 0;  // See HistogramState.
  virtual uint64_t largest_budget() const = 0;

  virtual absl::StatusOr<uint64_t> ClaimBlock(const BlockLabels& labels) = 0;
  virtual absl::StatusOr<ShardId> ClaimRange(uint64_t range) = 0;
  virtual absl::StatusOr<ShardId> ClaimReplica() = 0;

  // Sets the owners of those ranges that are known to need no claim, and leaves the others.
  virtual void FindCommitted(std::span<const uint64_t> /*ranges*/,
                             std::span<ShardId> /*owners*/) const {}

  // Where a claim takes a round trip to the lead, these let one trip serve many.
  virtual absl::Status PrefetchBlocks(std::span<const BlockLabels> /*blocks*/) {
    return absl::OkStatus();
  }
  virtual bool NeedsPrefetch(uint64_t /*range*/) const { return false; }
  virtual absl::Status PrefetchRanges(std::span<const uint64_t> /*ranges*/) {
    return absl::OkStatus();
  }
};

// Claims on the lead itself.
class LocalClaims final : public Claims {
 public:
  explicit LocalClaims(HistogramState& histogram) : histogram_(histogram) {}
  LocalClaims(const LocalClaims&) = delete;
  LocalClaims& operator=(const LocalClaims&) = delete;
  ~LocalClaims() override;

  HistogramState& state() const { return histogram_; }
  const ValidatedBooking& histogram() const override { return histogram_; }
  uint32_t index() const override { return histogram_.index; }
  uint64_t largest_budget() const override { return histogram_.ranges.largest_budget(); }

  absl::StatusOr<uint64_t> ClaimBlock(const BlockLabels& labels) override;
  absl::StatusOr<ShardId> ClaimRange(uint64_t range) override;
  absl::StatusOr<ShardId> ClaimReplica() override;
  void FindCommitted(std::span<const uint64_t> ranges, std::span<ShardId> owners) const override {
    histogram_.ranges.FindCommitted(ranges, owners);
  }

  // Claims what a follower has used, perhaps from memory. False unless all of it still holds.
  bool Reclaim(std::span<const uint64_t> blocks, std::span<const uint64_t> units,
               std::span<const ShardId> owners);

 private:
  HistogramState& histogram_;
  std::vector<uint64_t> blocks_;
  std::vector<uint64_t> units_;  // See RangeAssigner.
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_PLACEMENT_CLAIMS_H_
