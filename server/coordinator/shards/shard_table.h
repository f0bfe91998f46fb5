#ifndef BINFLEET_SERVER_COORDINATOR_SHARDS_SHARD_TABLE_H_
#define BINFLEET_SERVER_COORDINATOR_SHARDS_SHARD_TABLE_H_

#include <list>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "server/coordinator/delivery/sequencer.h"
#include "server/coordinator/shards/home_scheduler.h"
#include "server/coordinator/shards/shard_map.h"

namespace binfleet {

// Which worker is home to each shard, and what it is charged there. Homes are in no log: any worker
// can rebuild a shard from its checkpoints and the log's later changes. Thread-safe. Its lock comes
// after a book's, and before those of the worker table and the sequencer.
class ShardTable {
 public:
  struct Options {
    uint64_t log_limit = UINT64_MAX;
    absl::Duration checkpoint_interval = absl::InfiniteDuration();
    // A shard with fewer bytes in the log is saved only for the other reasons.
    uint64_t min_checkpoint_bytes = 0;
  };

  ShardTable(Options options, WorkerTable& workers, Sequencer& sequencer);

  WorkerTable& workers() const { return workers_; }
  Sequencer& sequencer() const { return sequencer_; }

  // Plans homes and checkpoints. Call it every kPollInterval.
  void Tick();

  // Books.

  void AddBook(BookNumber book);
  // Frees its memory, once it has been damaged or removed.
  void CloseBook(BookNumber book);
  void ForgetBook(BookNumber book);
  // For the log's books: each shard, and then its charges. Those of removed histograms are `stale`.
  void RestoreShard(const FleetRecord::Shard& recovered);
  void RestoreCharge(ShardKey shard, uint32_t histogram, uint64_t range_bytes, uint64_t bytes,
                     bool stale);

  // Fills.

  struct Room {
    WorkerId worker = 0;
    uint64_t budget = 0;
    uint64_t available = 0;  // What is free, and a little of what other books could give up.
    uint64_t claimed = 0;    // See WorkerTable::Entry.
    std::vector<ShardId> shards;
  };
  struct Spread {
    // Those that take new ranges. With none, a durable fleet has one of id 0 that stands for all.
    std::vector<Room> workers;
    std::vector<ShardId> homeless;
    std::vector<ShardId> all;
    size_t capacity_workers = 0;
  };
  absl::StatusOr<Spread> SpreadOf(BookNumber book);
  // The shard's first home will be this worker, if that has room by then.
  ShardId OpenShard(BookNumber book, WorkerId worker);
  void Prefer(ShardKey shard, WorkerId worker);

  // Of the workers that a book may count on.
  uint64_t largest_budget() const;

  // What one commit does to the memory of its shards.
  struct Charges {
    struct Part {
      ShardId shard;
      uint32_t histogram;
      CellCharge::Growth growth;
    };
    struct Total {
      ShardId shard;
      uint32_t histogram;
      uint64_t bytes;
    };

    std::vector<Part> parts;  // Each shard and histogram once.
    // Set by Charge: the book's charges that have changed, which the commit's entry must record.
    std::vector<Total> totals;
    // Likewise: the shards and histograms whose ranges the commit must make dense.
    std::vector<std::pair<ShardId, uint32_t>> promoted;
  };

  // Before a commit. On an error nothing has changed: RESOURCE_EXHAUSTED if the book could then not
  // be in memory, or UNAVAILABLE if that depends on reports that are yet to come.
  absl::Status Charge(BookNumber book, Charges& charges);
  // One of these two follows. `latest` has each shard's last change.
  void ConfirmCharge(BookNumber book, const Charges& charges,
                     const std::map<ShardId, LogPosition>& latest);
  void UndoCharge(BookNumber book, const Charges& charges);

  // From the shard's worker.
  void ReportUse(ShardKey shard, const worker_pb::ShardUse& use);

  // What one histogram is charged in each shard.
  std::map<ShardId, uint64_t> ChargesOf(BookNumber book, uint32_t histogram) const;

  // For a histogram that the change at `position` frees.
  void RefundLater(ShardKey shard, uint32_t histogram, LogPosition position);
  // Whether such memory of the book will soon be free.
  bool ExpectsRefund(BookNumber book);
  // UNAVAILABLE if one of these shards, or any, cannot be saved, so that the log cannot shrink.
  absl::Status CheckSavable(BookNumber book, const std::set<ShardId>& shards);
  absl::Status CheckAllSavable();

  // Reads.

  struct Home {
    WorkerPtr worker;
    HomeId id = 0;
  };
  // Brings shards into memory, and keeps them there while it lives.
  class Demand {
   public:
    Demand(ShardTable& table, std::vector<ShardKey> shards);
    Demand(const Demand&) = delete;
    Demand& operator=(const Demand&) = delete;
    ~Demand();

    // Empty while the shard is on its way. UNAVAILABLE, with the cause, while it is not.
    absl::StatusOr<std::optional<Home>> FindHome(ShardKey shard) const;

   private:
    ShardTable& table_;
    std::list<ShardDemand>::iterator demand_;
  };

  // Workers.

  // Puts it into the worker table and the queues. Returns Welcome.homes.
  std::vector<HomeId> AddWorker(
      const WorkerPtr& worker,
      const google::protobuf::RepeatedPtrField<worker_pb::RegisterRequest::Shard>& kept);
  // Returns the books that have lost cells, which only a fleet in memory can.
  std::vector<BookNumber> RemoveWorker(WorkerId worker);
  // Call it when a worker has gone away, come back, or begun or ceased to drain.
  void Reschedule();
  // For a draining worker. It fails if its shards have nowhere to go.
  absl::StatusOr<bool> IsEmpty(WorkerId worker);
  // The budgets that a book may count on. They are the greatest so far, unless `shrink`.
  std::vector<uint64_t> UpdateCapacity(bool shrink);

  // Loads and checkpoints. A call that names a home does nothing once the shard has left it.

  bool IsAt(ShardKey shard, HomeId home);
  // Empty if the shard has left.
  std::vector<PinnedCheckpoint> CheckpointsOf(ShardKey shard, HomeId home);
  void NoteLoad(ShardKey shard, HomeId home, const absl::Status& outcome);
  // The shard is rebuilt afresh. Returns false if it cannot be, and its book must be damaged.
  // Failures that are `excused` never come to that.
  bool NoteFailure(ShardKey shard, HomeId home, bool excused = false);

  struct SaveJob {
    ShardKey shard;
    HomeId home = 0;
    LogPosition saved;
    std::string parent;  // See SaveRequest.
  };
  // The worker's next shard that needs a checkpoint. They take turns after `previous`.
  std::optional<SaveJob> NextSave(WorkerId worker, ShardKey previous);
  bool StillWantsSave(const SaveJob& job);
  // Appends the checkpoint, unless the shard needed none. A shard that is leaving then goes.
  absl::Status FinishSave(const SaveJob& job, std::optional<PinnedCheckpoint> checkpoint);

  // By the ids of their workers of format 1, with those of damaged books.
  std::map<WorkerId, std::vector<BookNumber>> ListImports();
  absl::Status FinishImport(ShardKey shard, PinnedCheckpoint checkpoint);

  void Describe(v1::FleetStatus& status) const;

 private:
  void Schedule() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void MarkDueCheckpoints(std::span<const CommitLog::Unsaved> unsaved)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void RefundApplied(ShardKey key, ShardRecord& shard) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool WantsSave(const ShardRecord& shard) const;
  absl::Status CheckFit(BookShards& book, const std::map<ShardId, uint64_t>& bytes,
                        std::map<ShardId, WorkerId>& first_homes)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status ExplainShortage(BookShards& book, const std::map<ShardId, uint64_t>& bytes,
                               absl::Status shortage) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool HasAmpleRoom(const BookShards& book, const std::map<ShardId, uint64_t>& bytes,
                    const WorkerTable::Entry& home) const ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  // Raises the parts, and the shards' growth in `bytes`, for which arrays pay and have ample room.
  void PromoteCrowdedLists(const BookShards& book, Charges& charges,
                           std::map<ShardId, uint64_t>& bytes)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Applies `change` to one charge, and passes the difference on to the shard and its home.
  void UpdateCharge(ShardKey key, uint32_t histogram, absl::FunctionRef<void(CellCharge&)> change)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ApplyUses(ShardKey key, LogPosition applied,
                 const google::protobuf::RepeatedPtrField<worker_pb::MemoryUse>& uses)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status CheckCapacity(const BookShards& book, const std::map<ShardId, uint64_t>& bytes) const
      ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  absl::Status CheckSavable(ShardKey key, const ShardRecord& shard) const;
  absl::Status AwaitsImport(ShardKey key) const;
  absl::Status AppendCheckpoint(ShardKey key, ShardRecord& shard, PinnedCheckpoint checkpoint)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::vector<uint64_t> PresentBudgets() const;

  const Options options_;
  WorkerTable& workers_;
  Sequencer& sequencer_;
  const bool durable_;

  mutable absl::Mutex mutex_;
  ShardMap map_ ABSL_GUARDED_BY(mutex_);
  std::list<ShardDemand> demands_ ABSL_GUARDED_BY(mutex_);
  std::vector<uint64_t> peak_budgets_ ABSL_GUARDED_BY(mutex_);
  bool settled_ ABSL_GUARDED_BY(mutex_) = true;
  MonotonicTime next_rebalance_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_SHARDS_SHARD_TABLE_H_
