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
// committed is used again. Thread-safe.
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

  explicit BlockDirectory(std::shared_ptr<const Layout> layout);

  // Each claim is released once, whether or not it was committed.
  absl::StatusOr<uint64_t> Claim(const BlockLabels& labels);
  void Commit(std::span<const uint64_t> numbers);
  void Release(std::span<const uint64_t> numbers);

  // Those of these claimed blocks that no task has committed yet.
  std::vector<std::pair<uint64_t, BlockLabels>> ListNew(std::span<const uint64_t> numbers) const;

  // Commits a block that the log has recovered, before any is claimed.
  void Restore(uint64_t number, BlockLabels labels);

  // Blocks are only ever added, so this number identifies the directory's state at one moment.
  uint64_t committed_count() const;

  // The labels and blocks that pass the filters, as they were when committed_count() was `count`.
  // Plain labels are looked up, at a cost that does not depend on the others.
  absl::StatusOr<Listing> List(uint64_t count, const LabelFilters& filters) const;
  ListingSize Measure(uint64_t count, const LabelFilters& filters) const;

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
    uint32_t since;     // The least committed_count() at which the axis has the label.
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
  void MarkUsed(uint64_t number) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void MarkUnused(uint64_t number) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // These hold the lock only to copy pointers, since every commit needs it.
  AxisLabels SelectLabels(uint64_t count, size_t axis, const LabelFilter* filter) const
      ABSL_LOCKS_EXCLUDED(mutex_);
  Subset Select(uint64_t count, const LabelFilters& filters) const ABSL_LOCKS_EXCLUDED(mutex_);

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
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_PLACEMENT_BLOCK_DIRECTORY_H_
