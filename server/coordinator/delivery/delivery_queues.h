#ifndef BINFLEET_SERVER_COORDINATOR_DELIVERY_DELIVERY_QUEUES_H_
#define BINFLEET_SERVER_COORDINATOR_DELIVERY_DELIVERY_QUEUES_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "core/cancel_check.h"
#include "rpc/packet.h"
#include "server/coordinator/delivery/read_pins.h"
#include "server/protocol/change_codec.h"
#include "server/protocol/log_position.h"

namespace binfleet {

struct QueuedChange {
  uint64_t footprint() const { return Footprint(*bytes) + slice_bytes; }

  ShardKey shard;
  HomeId home = 0;
  LogPosition position;  // Unset for one that creates or drops the shard.
  Packet bytes;          // The serialized change, without its home and position.
  uint64_t slice_bytes = 0;
};

// A serialized change that stands for the `changes` of a slice. Those count towards the backlog,
// although a follower holds them.
struct QueuedSlice {
  Packet change;
  uint32_t changes = 0;
  uint64_t bytes = 0;
};

// About the most that one call takes to a worker.
inline constexpr uint64_t kDeliveryBytes = uint64_t{8} << 20;
// Enough for a worker's next call, while the tasks that waited for it to leave are being stored.
inline constexpr uint64_t kLagBytes = uint64_t{4} << 20;

// Knows how far each shard's home has come, and what it may be given next. No change leaves before
// it is synced. The newest changes wait in memory; a shard that lacks older ones is *behind*, and
// gets them from the log. Thread-safe.
//
// A sender, a loader and a checkpointer take turns on a shard. A call that names a home does
// nothing once the shard has left that home.
class DeliveryQueues {
 public:
  // While it lives, no shard gets the book's changes from after the moment that it was made. Fills
  // go on committing meanwhile.
  class ReadPin {
   public:
    ReadPin(DeliveryQueues& queues, BookNumber book);
    ReadPin(const ReadPin&) = delete;
    ReadPin& operator=(const ReadPin&) = delete;
    ~ReadPin();

    bool HoldsBackChanges() const;

   private:
    DeliveryQueues& queues_;
    const BookNumber book_;
    uint64_t position_;
  };

  // Beyond `max_stalled_bytes` in all, a shard that cannot take its changes loses them from memory.
  // It is unset if the log cannot give them again.
  DeliveryQueues(uint64_t synced, std::optional<uint64_t> max_stalled_bytes)
      : max_stalled_bytes_(max_stalled_bytes), position_(synced), synced_(synced) {}

  void AddWorker(WorkerId worker);
  void RemoveWorker(WorkerId worker);  // It must be nobody's home.
  void SetAway(WorkerId worker, bool away);

  // For a shard that the log has recovered.
  void RestoreShard(ShardKey shard, LogPosition last);
  void ForgetShard(ShardKey shard);
  LogPosition LastOf(ShardKey shard) const;

  // The worker is told to create the shard. With `loads` it then waits for a loader.
  void CreateHome(ShardKey shard, WorkerId worker, HomeId home, bool loads);
  // For a shard that the worker has already.
  void AdoptHome(ShardKey shard, WorkerId worker, HomeId home, LogPosition applied);
  // The worker is told to drop the shard, before it is given anything else.
  void ClearHome(ShardKey shard);
  // A shard whose home lacks the memory for them gets no changes that are enqueued from now on.
  void SetLacksMemory(ShardKey shard, bool lacks);

  // Positions must rise. A shard's slices follow its changes, of which it may have none.
  void Enqueue(uint64_t position, BookNumber book, std::map<ShardId, std::vector<Packet>> changes,
               std::map<ShardId, std::vector<QueuedSlice>> slices = {});
  void SetSynced(uint64_t position);

  // For the sender: the changes in memory that the worker may have. Acknowledge must come before
  // the next Take.
  std::vector<QueuedChange> Take(WorkerId worker);
  void Acknowledge(WorkerId worker, std::span<const QueuedChange> taken);
  // Small changes that nobody waits for are left to gather briefly, so that one call takes many.
  void AwaitChanges(WorkerId worker);

  // For the loaders: a shard that needs its checkpoints, or changes from the log. It is theirs
  // until they finish it.
  struct Recovery {
    ShardKey shard;
    HomeId home = 0;
    bool loads = false;
    LogPosition after;
    uint64_t until = 0;
    LogPosition must_reach;  // If the log has no more up to `until`.
  };
  std::optional<Recovery> TakeRecovery(WorkerId worker);
  // `complete` says that the log has no more up to `until`.
  void FinishRecovery(const Recovery& recovery, LogPosition applied, bool complete);
  void AwaitRecovery(WorkerId worker);

  // For the checkpointer: the first call stops later changes. Once the earlier ones are applied, a
  // call gives the shard's position, where it stays until Resume.
  std::optional<LogPosition> TryPause(ShardKey shard, HomeId home);
  void Resume(ShardKey shard, HomeId home);

  // Whether the shard has reached `position` at this home, after a wait of up to `timeout`.
  bool AwaitApplied(ShardKey shard, HomeId home, LogPosition position,
                    absl::Duration timeout) const;
  bool IsLoading(ShardKey shard) const;
  bool IsRecovering(ShardKey shard) const;  // Loading or behind.
  // Returns when memory has been freed or a shard has got on, or else after `timeout`.
  void AwaitProgress(absl::Duration timeout) const;

  uint64_t bytes() const { return bytes_; }
  // The books with a shard whose changes cannot flow, with the bytes of each.
  std::map<BookNumber, uint64_t> BlockedBooks() const;
  // Whether a worker that is taking the book's changes has kLagBytes of them yet to take. One
  // whose present delivery has lasted kAwayAfter may hang, and does not count.
  bool Lags(BookNumber book) const;

 private:
  static constexpr uint64_t kNoLimit = UINT64_MAX;

  struct Shard {
    bool is_behind() const { return applied < uncached; }

    std::deque<QueuedChange> changes;  // All after `uncached` that have not been taken.
    LogPosition uncached;
    LogPosition last;
    uint64_t queued_bytes = 0;
    uint64_t taken_bytes = 0;

    // The rest is of its present home.
    WorkerId worker = 0;
    HomeId home = 0;
    bool loading = false;
    bool busy = false;  // A sender, a loader or a checkpointer has it.
    bool paused = false;
    LogPosition applied;
    uint64_t replayed = 0;  // The log has no more for it up to this position.
    uint64_t memory_limit = kNoLimit;
    uint64_t pause_limit = kNoLimit;
  };
  struct Worker {
    std::vector<QueuedChange> commands;  // That create and drop shards.
    bool commands_taken = false;
    std::set<ShardKey> queued;  // Its shards that have changes in memory.
    std::set<ShardKey> recovering;
    uint64_t fresh_bytes = 0;  // Enqueued since the last Take.
    bool away = false;
    bool gathering = false;
    MonotonicTime gather_until;
    std::optional<MonotonicTime> delivering_since;  // From Take until Acknowledge.
    absl::CondVar sendable;
    absl::CondVar recoverable;
  };

  std::shared_ptr<Worker> FindWorker(WorkerId worker) const ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  Shard* FindAt(ShardKey shard, HomeId home) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ClearHome(ShardKey key, Shard& shard) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void DropChanges(Shard& shard) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Brings the sets that list the shard up to date, and wakes those who may have work.
  void Update(ShardKey key, const Shard& shard) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Wake(Worker& worker) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // The last position that the shard may be given.
  uint64_t LimitOf(ShardKey key, const Shard& shard) const ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  bool HasSendable(ShardKey key, const Shard& shard) const ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  bool HasRecovery(ShardKey key, const Shard& shard) const ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  bool IsStalled(ShardKey key, const Shard& shard) const ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  std::optional<ShardKey> NextRecovery(const Worker& worker) const
      ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  bool ShouldGather(const Worker& worker) const ABSL_SHARED_LOCKS_REQUIRED(mutex_);

  const std::optional<uint64_t> max_stalled_bytes_;

  mutable absl::Mutex mutex_;
  mutable absl::CondVar progress_;
  mutable int waiters_ ABSL_GUARDED_BY(mutex_) = 0;  // Threads in AwaitApplied.
  uint64_t position_ ABSL_GUARDED_BY(mutex_);
  uint64_t synced_ ABSL_GUARDED_BY(mutex_);
  std::atomic<uint64_t> bytes_ = 0;  // Changed under the lock.
  std::map<ShardKey, Shard> shards_ ABSL_GUARDED_BY(mutex_);
  std::set<ShardKey> with_bytes_ ABSL_GUARDED_BY(mutex_);
  std::map<WorkerId, std::shared_ptr<Worker>> workers_ ABSL_GUARDED_BY(mutex_);
  ReadPins pins_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_DELIVERY_DELIVERY_QUEUES_H_
