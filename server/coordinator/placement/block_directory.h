#ifndef BINFLEET_SERVER_COORDINATOR_PLACEMENT_BLOCK_DIRECTORY_H_
#define BINFLEET_SERVER_COORDINATOR_PLACEMENT_BLOCK_DIRECTORY_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "core/plan.h"

namespace binfleet {

// The labels of one growing axis that a read can depend on.
struct LabelFilter {
  std::set<Label> labels;
  std::set<std::string> patterns;  // See core/pattern.h.

  auto operator<=>(const LabelFilter&) const = default;
};

// One for each growing axis. An unset or missing one passes all labels.
using LabelFilters = std::vector<std::optional<LabelFilter>>;

// Numbers the blocks of one histogram. A task claims its numbers while it is staged, so that its
// batches are routed as they arrive. Labels appear only when it commits, and a number that no task
// committed is used again. A dropped block keeps its number, and its labels their places, for when
// it is filled again. Thread-safe.
class BlockDirectory {
 public:
  struct Listing {
    Shape shape;
    std::vector<uint64_t> numbers;  // Of shape.blocks, ascending.
  };
  struct ListingSize {
    uint64_t blocks = 0;
    uint64_t bytes = 0;  // Of the labels of its blocks and its growing axes.
  };

  // Identifies the directory's state at one time, since both numbers only ever rise.
  struct Moment {
    uint64_t committed = 0;  // Blocks, with the dropped ones.
    uint64_t flips = 0;      // How often blocks have been dropped, or committed again.
  };

  explicit BlockDirectory(std::shared_ptr<const Layout> layout);

  // Each claim is released once, whether or not it was committed.
  absl::StatusOr<uint64_t> Claim(const BlockLabels& labels);
  // Another claim on a block that is claimed or committed. False if there is none.
  bool Reclaim(uint64_t number);
  void Commit(std::span<const uint64_t> numbers);
  void Release(std::span<const uint64_t> numbers);

  // These two are for a claimed block.
  bool IsCommitted(uint64_t number) const;
  const BlockLabels& LabelsOf(uint64_t number) const;
  // Those of these claimed blocks that no task has committed yet.
  std::vector<std::pair<uint64_t, BlockLabels>> ListNew(std::span<const uint64_t> numbers) const;

  // Those of these claimed blocks that are dropped now.
  std::vector<uint64_t> ListDropped(std::span<const uint64_t> numbers) const;

  // Hides committed blocks, and the labels that only they have, until they are committed again.
  // Other numbers are ignored.
  void Drop(std::span<const uint64_t> numbers);

  // Commits a block that the log has recovered, before any is claimed.
  void Restore(uint64_t number, BlockLabels labels);

  Moment now() const;
  uint64_t live_count() const;  // Of the committed blocks that are not dropped.

  // The labels and blocks that pass the filters, as they were at that moment.
  // Plain labels are looked up, at a cost that does not depend on the others.
  absl::StatusOr<Listing> List(Moment moment, const LabelFilters& filters) const;
  ListingSize Measure(Moment moment, const LabelFilters& filters) const;

 private:
  static constexpr uint32_t kUncommitted = UINT32_MAX;

  // Once it is committed it is never freed and only `claims` changes, so the rest needs no lock.
  struct Block {
    BlockLabels labels;
    uint64_t number = 0;
    uint32_t claims = 0;
    uint32_t ordinal = kUncommitted;  // Its position in `committed_`.
  };
  struct LabelUse {
    uint32_t position;  // On the axis.
    uint32_t since;     // The least Moment::committed at which the axis has the label.
    std::vector<const Block*> blocks = {};
  };
  // Never freed. Only its blocks need the lock.
  using LabelEntry = std::pair<const Label, LabelUse>;
  struct AxisIndex {
    absl::node_hash_map<Label, LabelUse, LabelHash> by_label;
    std::vector<const LabelEntry*> in_order;
  };
  using AxisLabels = std::vector<const LabelEntry*>;
  struct Subset {
    std::vector<AxisLabels> axes;
    std::vector<const Block*> blocks;
  };

  void CommitBlock(Block& block) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool IsDropped(const Block& block, uint64_t flips) const ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  void MarkUsed(uint64_t number) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void MarkUnused(uint64_t number) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // These hold the lock only to copy pointers, since every commit needs it.
  AxisLabels SelectLabels(Moment moment, size_t axis, const LabelFilter* filter) const
      ABSL_LOCKS_EXCLUDED(mutex_);
  Subset SelectCommitted(Moment moment, const LabelFilters& filters) const
      ABSL_LOCKS_EXCLUDED(mutex_);
  Subset Select(Moment moment, const LabelFilters& filters) const ABSL_LOCKS_EXCLUDED(mutex_);

  const std::shared_ptr<const Layout> layout_;
  Spec unlabelled_spec_;  // Without the labels of growing axes. Empty if there are none.
  uint64_t limit_;

  mutable absl::Mutex mutex_;
  absl::node_hash_map<uint64_t, Block> blocks_ ABSL_GUARDED_BY(mutex_);  // By number.
  absl::flat_hash_map<BlockLabels, Block*, LabelHash> by_labels_ ABSL_GUARDED_BY(mutex_);
  absl::btree_map<uint64_t, uint64_t> unused_ ABSL_GUARDED_BY(mutex_);  // Runs: first, end.
  uint64_t label_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::vector<const Block*> committed_ ABSL_GUARDED_BY(mutex_);  // In the order of commit.
  std::vector<AxisIndex> axes_ ABSL_GUARDED_BY(mutex_);          // For each growing axis.
  // For each block that was ever dropped: Moment::flips after each drop and each return, in turn.
  absl::flat_hash_map<const Block*, std::vector<uint64_t>> flips_by_block_ ABSL_GUARDED_BY(mutex_);
  uint64_t flips_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t dropped_count_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_PLACEMENT_BLOCK_DIRECTORY_H_
