#ifndef BINFLEET_SERVER_WORKER_BOOK_SHARD_H_
#define BINFLEET_SERVER_WORKER_BOOK_SHARD_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "core/planned_sum.h"
#include "kernels/sparse/sparse_sum.h"
#include "server/worker/checkpoint.h"

namespace binfleet {

inline absl::Status ShardHasMoved() { return absl::UnavailableError("the shard has moved"); }

// One shard of a book, on a worker. Once a change has failed, so does every later change, read and
// checkpoint, since the cells are then incomplete. Thread-safe.
class BookShard {
 public:
  // A read looks at up to this many cells between two checks for cancellation.
  static constexpr uint64_t kCellsPerStep = uint64_t{1} << 26;

  BookShard(ShardKey key, Backend& backend) : key_(key), backend_(backend) {}

  ShardKey key() const { return key_; }

  // Does nothing unless the shard is empty.
  absl::Status Load(const worker_pb::LoadRequest& request, ObjectAccess& store,
                    const CancelCheck& check) ABSL_LOCKS_EXCLUDED(change_mutex_);

  // Skips a change that it has applied before.
  absl::Status Apply(const worker_pb::Change& change) { return Apply(std::array{&change}); }
  // The same in one step. If there are several, all have entries for one histogram.
  absl::Status Apply(std::span<const worker_pb::Change* const> changes)
      ABSL_LOCKS_EXCLUDED(change_mutex_);

  // Changes wait meanwhile, and reads go on. `began` is called once changes are locked out.
  absl::StatusOr<worker_pb::Checkpoint> Save(const worker_pb::SaveRequest& request,
                                             ObjectAccess& store, absl::FunctionRef<void()> began,
                                             const CancelCheck& check)
      ABSL_LOCKS_EXCLUDED(change_mutex_);

  // Frees the cells. All later changes are skipped.
  void Drop() ABSL_LOCKS_EXCLUDED(change_mutex_);

  // These two never wait for a change, a read or a checkpoint.
  LogPosition applied() const ABSL_LOCKS_EXCLUDED(status_mutex_);
  absl::Status health() const ABSL_LOCKS_EXCLUDED(status_mutex_);

  // Lists the memory of those of these histograms that have ever changed, unless their charges are
  // final. It never waits either.
  void ListUses(const std::set<uint32_t>& histograms, worker_pb::ShardUse& use) const
      ABSL_LOCKS_EXCLUDED(status_mutex_);

  // As HybridStore::Read, for about this many bytes.
  absl::StatusOr<StoredCells> Read(uint32_t histogram, uint64_t first, size_t bytes)
      ABSL_LOCKS_EXCLUDED(cells_mutex_);

  // A window of a sum, while its terms are added.
  struct PartialSum {
    const PlannedSum& sum;
    Run window;
    std::unique_ptr<Scratch> cells = nullptr;
  };

  // `message` is the term's, as FromProto pairs them. It works in steps. Before each it polls
  // `check`, and between them it lets other reads use the cells.
  absl::Status AddTerm(const worker_pb::Term& message, const PlannedTerm& term, PartialSum& sum,
                       const CancelCheck& check, uint64_t cells_per_step = kCellsPerStep)
      ABSL_LOCKS_EXCLUDED(cells_mutex_);

  // The same for a sum of filled cells.
  absl::Status AddTerm(const worker_pb::Term& message, const PlannedTerm& term, SparseSum& sum,
                       const CancelCheck& check) ABSL_LOCKS_EXCLUDED(cells_mutex_);

  // False only if no cell adds to the window.
  bool Reaches(const worker_pb::Term& message, const PlannedTerm& term, Run window)
      ABSL_LOCKS_EXCLUDED(cells_mutex_);

 private:
  absl::Status Change(std::span<const worker_pb::Change* const> changes)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(cells_mutex_);
  absl::StatusOr<HistogramShard*> Find(uint32_t histogram)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(cells_mutex_);

  // Runs `use` on the histogram under `cells_mutex_`, after the caller that is waiting for it.
  absl::Status UseInTurn(uint32_t histogram, absl::FunctionRef<absl::Status(HistogramShard&)> use)
      ABSL_LOCKS_EXCLUDED(cells_mutex_);

  // Calls `use` with the term's projection as backends take it, with a base for every block.
  absl::Status WithAllBlocks(const worker_pb::Term& message, const Projection& listed,
                             absl::FunctionRef<absl::Status(const Projection&)> use);

  void Fail(const absl::Status& cause) ABSL_LOCKS_EXCLUDED(status_mutex_);

  const ShardKey key_;
  Backend& backend_;
  std::atomic<bool> dropped_ = false;

  absl::Mutex change_mutex_ ABSL_ACQUIRED_BEFORE(turn_mutex_);
  // The checkpoint since which the histograms have noted their changed tiles.
  std::string checkpoint_ ABSL_GUARDED_BY(change_mutex_);

  // Held while waiting for `cells_mutex_`, so that a long read cannot take that again at once.
  absl::Mutex turn_mutex_ ABSL_ACQUIRED_BEFORE(cells_mutex_);
  absl::Mutex cells_mutex_;  // One thread at a time may use a CellStore.
  // Changing these needs both `change_mutex_` and `cells_mutex_`, and reading them needs either.
  HistogramShards histograms_;
  // Backends take a base for every block. All are kDropped between steps, so that a step sets only
  // those that it selects, with their factors. They need `cells_mutex_`.
  std::vector<uint64_t> bases_;
  std::vector<double> block_factors_;

  mutable absl::Mutex status_mutex_;  // Never held during any work.
  LogPosition applied_ ABSL_GUARDED_BY(status_mutex_);
  // What the histograms take at `uses_at_`, at most.
  std::map<uint32_t, worker_pb::MemoryUse> uses_ ABSL_GUARDED_BY(status_mutex_);
  LogPosition uses_at_ ABSL_GUARDED_BY(status_mutex_);
  absl::Status health_ ABSL_GUARDED_BY(status_mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_WORKER_BOOK_SHARD_H_
