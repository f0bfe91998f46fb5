#ifndef BINFLEET_SERVER_COORDINATOR_PLACEMENT_BLOCK_DIRECTORY_H_
#define BINFLEET_SERVER_COORDINATOR_PLACEMENT_BLOCK_DIRECTORY_H_

#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "core/numbering.h"
#include "core/plan.h"

namespace binfleet {

// Numbers the blocks of one histogram. A task claims its numbers while it is staged, so that its
// batches are routed as they arrive. Labels appear only when it commits, and a number that no task
// committed is used again. Thread-safe.
class BlockDirectory {
 public:
  struct Committed {
    Shape shape;
    std::vector<uint64_t> numbers;  // Of shape.blocks, ascending.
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

  absl::StatusOr<Committed> ListCommitted() const;
  uint64_t committed_count() const;

 private:
  struct Block {
    BlockLabels labels;
    uint32_t claims = 0;
    bool committed = false;
  };

  const std::shared_ptr<const Layout> layout_;
  uint64_t limit_;

  mutable absl::Mutex mutex_;
  std::vector<Block> blocks_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<BlockLabels, uint64_t, LabelHash> numbers_ ABSL_GUARDED_BY(mutex_);
  std::vector<uint64_t> unused_ ABSL_GUARDED_BY(mutex_);
  uint64_t label_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t committed_count_ ABSL_GUARDED_BY(mutex_) = 0;
  std::vector<Numbering<Label>> labels_ ABSL_GUARDED_BY(mutex_);  // For each growing axis.
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_PLACEMENT_BLOCK_DIRECTORY_H_
