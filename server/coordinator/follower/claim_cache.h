#ifndef BINFLEET_SERVER_COORDINATOR_FOLLOWER_CLAIM_CACHE_H_
#define BINFLEET_SERVER_COORDINATOR_FOLLOWER_CLAIM_CACHE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "server/coordinator/placement/histogram_state.h"

namespace binfleet {

// What a follower knows of one histogram. It keeps only claims that some task has committed, since
// those never change. Thread-safe.
class KnownHistogram {
 public:
  KnownHistogram(ValidatedBooking booking, uint32_t index)
      : booking_(std::move(booking)), index_(index) {}

  const ValidatedBooking& booking() const { return booking_; }
  uint32_t index() const { return index_; }

  std::optional<uint64_t> FindBlock(const BlockLabels& labels) const;
  std::optional<ShardId> FindRange(uint64_t range) const;
  // The replicas take turns. Now and then it gives none, so that the lead is asked for others.
  std::optional<ShardId> NextReplica();

  void AddBlock(const BlockLabels& labels, uint64_t number);
  void AddRange(uint64_t range, ShardId owner);
  void AddReplica(ShardId replica);

 private:
  const ValidatedBooking booking_;
  const uint32_t index_;
  mutable absl::Mutex mutex_;
  absl::flat_hash_map<BlockLabels, uint64_t, LabelHash> blocks_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<uint64_t, ShardId> ranges_ ABSL_GUARDED_BY(mutex_);
  std::vector<ShardId> replicas_ ABSL_GUARDED_BY(mutex_);
  uint64_t turn_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t next_question_ ABSL_GUARDED_BY(mutex_) = 0;  // In turns.
};

// The histograms of the books that were filled last. Thread-safe.
class ClaimCache {
 public:
  // Tasks with the same view get the same answers from the lead.
  struct View {
    auto operator<=>(const View&) const = default;

    uint64_t run = 0;  // A claim may be committed, and yet not durable when its lead fails.
    BookNumber book = 0;
    uint64_t revision = 0;
    uint64_t handle_revision = 0;
  };

  // Null if it is not known.
  std::shared_ptr<KnownHistogram> Find(const View& view, const std::string& histogram);
  void Add(const View& view, std::shared_ptr<KnownHistogram> histogram);

 private:
  struct Book {
    std::map<std::string, std::shared_ptr<KnownHistogram>> histograms;
    uint64_t last_use = 0;
  };

  absl::Mutex mutex_;
  std::map<View, Book> books_ ABSL_GUARDED_BY(mutex_);
  uint64_t uses_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_FOLLOWER_CLAIM_CACHE_H_
